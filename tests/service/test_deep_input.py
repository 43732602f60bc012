"""An exception from any of these readers would end the leader's term, or break the books."""

import base64
import gzip

import pytest

from quotagate.common.errors import InputError
from quotagate.settings import decisions
from quotagate.settings.build import build_reader
from quotagate.settings.model import resolve
from quotagate.status.tenant import TenantReport, read_report
from quotagate.usage import records
from quotagate.usage.daily import Sheet
from tests.support.owners import owner_from

DEEP = '{"unknown":' + "[" * 100_000
METADATA = {"namespace": "vision", "name": "copy"}


def test_a_tenants_copy_reads_as_it_was_written():
    report = TenantReport([], "vision", 7)
    assert read_report({"metadata": METADATA, "data": report.as_data()}) == report


@pytest.mark.parametrize("text", [DEEP, "", "[]", "{"], ids=["deep", "empty", "list", "cut"])
def test_a_copy_that_its_tenant_has_edited_is_called_damaged(text):
    with pytest.raises(InputError, match=r"vision/quotagate-my-quotas: quotas.v1.json is damaged"):
        read_report({"metadata": METADATA, "data": {"quotas.v1.json": text}})


def test_usage_records_that_are_nested_too_deeply_are_called_damaged():
    with pytest.raises(InputError, match="is damaged"):
        records.read_index({"metadata": METADATA, "data": {"index.json": DEEP}})
    part = base64.b64encode(gzip.compress(DEEP.encode())).decode()
    with pytest.raises(InputError, match="is damaged"):
        records.read_part({"metadata": METADATA, "binaryData": {"part": part}}, Sheet(), "part")


def test_an_owner_with_a_field_too_deep_to_quote_has_a_fault():
    deep = []
    for _ in range(100_000):
        deep = [deep]
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": METADATA}
    reader = build_reader(resolve(decisions.SETTINGS, {}, {}))
    owner = owner_from(job | {"spec": {"parallelism": deep}}, reader)
    assert owner.fault == "one of its fields is nested too deeply"
