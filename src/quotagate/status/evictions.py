"""The latest evictions, as they are stored in a ConfigMap for every replica to show."""

from contextlib import suppress

import msgspec

from quotagate.kube.client import Client
from quotagate.kube.objects import Json
from quotagate.kube.resources import CONFIG_MAPS
from quotagate.usage.records import check_format

NAME = "quotagate-evictions"
KEY = "evictions.json"
_TOGETHER_SECONDS = 10


class Evicted(msgspec.Struct):
    time: int
    pod: str
    quota: str
    cause: str
    message: str
    for_pod: str | None = None
    # None for a pod that stands alone.
    workload: str | None = None


async def recent_evictions(client: Client, namespace: str) -> list[Evicted]:
    """Newest first."""
    return _read(await client.find(CONFIG_MAPS, NAME, namespace))


def by_workload(evictions: list[Evicted]) -> list[Json]:
    """The pods that one workload lost at about one time, for one cause, share a row."""
    rows: list[Json] = []
    latest: dict[tuple[str | None, str], Json] = {}
    for each in evictions:
        row = latest.get((each.workload, each.cause)) if each.workload else None
        if row is None or row["time"] - each.time > _TOGETHER_SECONDS:
            row = msgspec.structs.asdict(each) | {"pods": [each.pod], "count": 0}
            latest[each.workload, each.cause] = row
            rows.append(row)
        row["count"] += 1
    return rows


def _read(stored: Json | None) -> list[Evicted]:
    if stored:
        check_format(stored)
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(stored.get("data", {}).get(KEY, ""), type=list[Evicted])
    return []
