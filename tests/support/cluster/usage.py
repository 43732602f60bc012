"""Reading and starting the usage records."""

import json

import pytest

from quotagate.usage.daily import Split, by_name, rolled_up
from quotagate.usage.store import Archive
from tests.support.cluster.waiting import wait_for

HOME = "quotagate-system"
GPU = "nvidia.com/gpu"
OFTEN = ("--usage-interval", "1s")
COUNTER = "quotagate_usage_resource_seconds_total"


def archive_of(cluster, warn=pytest.fail):
    archive = Archive(cluster.api.client, HOME, warn, wary=True)
    cluster.api.run(archive.load())
    return archive


def recorded(cluster, quota="team"):
    """Up to when usage is recorded, and the quota's GPU-seconds until then."""

    async def read():
        return [sheet async for _, sheet in archive.days("0", "9")]

    while True:
        archive = archive_of(cluster)
        index, sheets = archive.index, cluster.api.run(read())
        if archive.index == index:
            return index.until, by_name(rolled_up(sheets)).get(quota, {}).get(GPU, Split())


def recorded_after(cluster, moment):
    return wait_for(lambda: (found := recorded(cluster))[0] > moment and found)


def start_recording(cluster, at):
    archive = archive_of(cluster)
    cluster.api.run(archive.claim(at))
    return archive


def run_four_gpus(cluster):
    cluster.node(gpu=8)
    cluster.quota("lab", {"gpu": 3}, is_parent=True)
    cluster.quota("team", {"gpu": 3}, parent="lab")
    cluster.pods("train", 4, "team", gpu=1)
    return cluster.wait_running("train", 4)


def report(cluster, *flags):
    return json.loads(cluster.quotagate("usage", *flags, "-o", "json").stdout)
