"""What a released version stored opens whole. tests/cluster/usage/test_stored.py has its usage."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from quotagate.api import keys
from quotagate.api.own_objects import MY_QUOTAS, MY_USAGE
from quotagate.settings import decisions, published
from quotagate.settings.model import Values
from quotagate.status import evictions
from quotagate.status.tenant import read_report
from quotagate.usage.tenant_copy import OwnUsage
from tests.stored.dumps import WITH_TENANT_COPIES, config_map, each_release, stored
from tests.support.commands import plan

GPU = "nvidia.com/gpu"


@each_release
def test_quotas_and_pods_give_the_figures_that_were_written(release):
    planned = plan(stored(release))
    quotas = {each["metadata"]["name"]: each for each in stored(release, "ElasticQuota")}
    assert planned["quotas"].keys() >= {"lab", "speech", "vision"}
    for name in ("lab", "speech", "vision"):
        runtime = json.loads(quotas[name]["metadata"]["annotations"][keys.RUNTIME])
        assert planned["quotas"][name]["runtime"][GPU] == int(runtime[GPU])
        assert planned["quotas"][name]["used"][GPU] == int(quotas[name]["status"]["used"][GPU])
    assert [each["pod"] for each in planned["wait"]] == ["vision/tune"]
    assert planned["start"] == planned["go"] == []


@each_release
def test_settings_are_read(release):
    data = config_map(release, published.CONFIG_MAP)["data"]
    assert published.under(Values(), data, pytest.fail)[decisions.RECLAIM_DELAY] == 0


@each_release
def test_evictions_are_read(release):
    async def find(_, name, namespace):
        return config_map(release, name, namespace)

    found = asyncio.run(evictions.recent_evictions(SimpleNamespace(find=find), "quotagate-system"))
    assert [(row["quota"], row["for_pod"]) for row in evictions.by_workload(found)] == [
        ("vision", "speech/asr")
    ] * 2


def test_a_tenants_figures_are_read():
    (own,) = read_report(config_map(WITH_TENANT_COPIES, MY_QUOTAS, "vision")).quotas
    assert (own.name, own.used, own.waiting_pods) == ("vision", {GPU: 2}, 1)


async def test_a_tenants_usage_is_read():
    own = OwnUsage(config_map(WITH_TENANT_COPIES, MY_USAGE, "vision"))
    ((day, sheet),) = [each async for each in own.days("0", "9")]
    assert day == "2027-01-03"
    assert sheet.lines["lab", "vision"][GPU].borrowed > 0
