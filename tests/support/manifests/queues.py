"""Other systems' queues, and importing them."""

from typing import NamedTuple

import yaml

from quotagate.api.flavors.flavor import read_flavor
from tests.support.commands import run
from tests.support.manifests.written import read_quota

GPU = "nvidia.com/gpu"


class Imported(NamedTuple):
    quotas: dict
    policies: dict
    flavors: dict
    notes: str


def imported(text):
    """What `import` prints, which must pass `validate` without a warning."""
    result = run("import", "-", "-n", "quotas", given=text)
    assert result.exit_code == 0, result.output
    checked = run("validate", "-", given=result.stdout)
    assert (checked.exit_code, checked.stderr) == (0, ""), checked.output
    found = {"ElasticQuota": {}, "QuotaPolicy": {}, "Flavor": {}}
    for each in yaml.safe_load_all(result.stdout):
        found[each["kind"]][each["metadata"]["name"]] = each
    return Imported(
        {name: read_quota(each).spec for name, each in found["ElasticQuota"].items()},
        {name: each["spec"] for name, each in found["QuotaPolicy"].items()},
        {name: read_flavor(each) for name, each in found["Flavor"].items()},
        result.stderr,
    )


def objects(api_version, kind, **specs):
    head = f"---\napiVersion: {api_version}\nkind: {kind}\n"
    return "".join(f"{head}metadata: {{name: {n}}}\nspec: {spec}\n" for n, spec in specs.items())


def volcano(**specs):
    return objects("scheduling.volcano.sh/v1beta1", "Queue", **specs)


def kai(**specs):
    return objects("scheduling.run.ai/v2", "Queue", **specs)


def kueue(kind, **specs):
    return objects("kueue.x-k8s.io/v1beta2", kind, **specs)


ACK = objects(
    "scheduling.sigs.k8s.io/v1beta1",
    "ElasticQuotaTree",
    tree="""{root: {name: root, min: {cpu: 10}, max: {cpu: 10, kube-queue/max-jobs: 9}, children: [
        {name: root.a, namespaces: [one, two], min: {cpu: 4}, attributes: {resourceflavors: x}},
        {name: root.b, namespaces: [two], max: {cpu: 6}}]}}""",
)


def gpu_queue(*flavors, more="namespaceSelector: {}"):
    listed = ", ".join(
        f"{{name: {name}, resources: [{{name: {GPU}, {gpus}}}, {{name: cpu, nominalQuota: 500m}}]}}"
        for name, gpus in flavors
    )
    return f"{{cohortName: org, resourceGroups: [{{flavors: [{listed}]}}], {more}}}"


KUEUE = (
    kueue(
        "ResourceFlavor",
        h100="{nodeLabels: {gpu: H100}, tolerations: [{key: gpu}]}",
        a100="{nodeLabels: {gpu: A100}}",
    )
    + kueue(
        "ClusterQueue",
        a=gpu_queue(
            ("h100", "nominalQuota: 8, lendingLimit: 2, borrowingLimit: 0"),
            ("a100", "nominalQuota: 4"),
        ),
        b=gpu_queue(
            ("a100", "nominalQuota: 16"),
            more="stopPolicy: HoldAndDrain, concurrentAdmissionPolicy: {migration: {}}, "
            "namespaceSelector: {matchLabels: {team: b}}",
        ),
    )
    + kueue("LocalQueue", main="{clusterQueue: a, stopPolicy: Hold}")
    + kueue("Workload", job="{}")
    + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: bees, labels: {team: b}}}\n"
)
