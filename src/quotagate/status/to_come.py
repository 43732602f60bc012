"""Room that is held for a job's pods to come: staged workers, `minResources`, or a restart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amount, Amounts, add_to
from quotagate.engine.model.decisions import ReservedPod
from quotagate.engine.model.objects import Pod
from quotagate.policies.charges import with_flavors
from quotagate.status.paths import path_of


class Room(NamedTuple):
    # It stands in for the pod to come, and has the job's namespace and labels.
    pod: Pod
    # With its flavors.
    charge: Amounts


# By quota.
Rooms = Mapping[str, Sequence[Room]]


def rooms_to_come(engine: Engine, counts: Callable[[Pod], bool] = bool) -> Rooms:
    """None of it is in `used`. Only an engine that decides holds any."""
    by_quota = defaultdict(list)
    for each in engine.pods_to_come():
        if counts(each.pod):
            by_quota[each.quota].append(each)
    return {
        name: [Room(each.pod, _charge_of(engine, each)) for each in _vacant(engine, name, held)]
        for name, held in by_quota.items()
    }


def totals_to_come(engine: Engine, counts: Callable[[Pod], bool] = bool) -> dict[str, Amounts]:
    """By quota, with those below it included."""
    totals: dict[str, dict[str, Amount]] = defaultdict(dict)
    for name, rooms in rooms_to_come(engine, counts).items():
        levels = path_of(engine, name)
        for room in rooms:
            for level in levels:
                add_to(totals[level], room.charge)
    return dict(totals)


def _charge_of(engine: Engine, held: ReservedPod) -> Amounts:
    whole = with_flavors(engine, held.pod.charge, held.flavors)
    return {resource: amount for resource, amount in whole.items() if amount}


def _vacant(engine: Engine, quota: str, held: list[ReservedPod]) -> list[ReservedPod]:
    """A restart's room is held from when its old pod begins to stop, and that is still `used`."""
    # Only the room of a restart is held outside the gang.
    if all(each.pod.gang for each in held):
        return held
    stopping = Counter(
        _place(pod, pod.node)
        for pod in engine.pods(quota)
        if pod.grace_ends is not None and pod.restarted_by and engine.is_admitted(pod.uid)
    )
    vacant = []
    for each in held:
        if not each.pod.gang and stopping[place := _place(each.pod, each.node)]:
            stopping[place] -= 1
        else:
            vacant.append(each)
    return vacant


def _place(pod: Pod, node: str | None) -> Hashable:
    return pod.namespace, pod.role, node, frozenset(pod.charge.items())
