import re

from quotagate.api.policies.checks import overlaps
from quotagate.api.policies.crd import POLICY_CRD
from quotagate.api.policies.policy import read_policy
from quotagate.files.documents import parse_documents
from tests.policies.making import at
from tests.support.paths import ROOT

SCHEMA = POLICY_CRD["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]


def test_the_page_shows_every_field_and_its_examples_make_one_valid_policy():
    page = (ROOT / "docs/policies.md").read_text()
    manifest, *parts = (parse_documents(x)[0] for x in re.findall(r"```yaml\n(.*?)```", page, re.S))
    manifest["spec"] = {key: value for part in parts for key, value in part.items()}
    assert manifest["spec"].keys() == SCHEMA["properties"].keys()
    assert overlaps(read_policy(manifest, {}), at("2027-01-01T00")) == []


def test_kubectl_explain_has_words_for_every_field():
    def undescribed(schema, path):
        for name, each in schema.get("items", schema).get("properties", {}).items():
            yield from [] if each.get("description") else [f"{path}.{name}"]
            yield from undescribed(each, f"{path}.{name}")

    assert list(undescribed(SCHEMA, "spec")) == []
