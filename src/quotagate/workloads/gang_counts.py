"""What is known of a gang only by adding up several objects."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from quotagate.engine.model.amounts import count_in
from quotagate.engine.model.objects import GangSpec, Pod
from quotagate.workloads.model import Owner


class Addition(NamedTuple):
    """What one member adds to the settings of its PodGroup."""

    # The PodGroup's `namespace/name`.
    group: str
    owner: str
    succeeded: int


def addition_of(pod: Pod, owners: Sequence[Owner], succeeded: Mapping[str, int]) -> Addition | None:
    if not (pod.gang and succeeded) or pod.gang_spec:
        return None
    return Addition(f"{pod.namespace}/{pod.gang}", owners[-1].uid, sum(succeeded.values()))


class Additions:
    """`changed` is told of a PodGroup when the first or the last of a kind comes or goes."""

    def __init__(self, changed: Callable[[str], None]) -> None:
        self._changed = changed
        self._by_group: dict[str, dict[Addition, int]] = {}

    def replace(self, before: Addition | None, after: Addition | None) -> None:
        if before == after:
            return
        for addition, step in ((before, -1), (after, 1)):
            if addition:
                counts = self._by_group.setdefault(addition.group, {})
                kinds = len(counts)
                count_in(counts, addition, step)
                if len(counts) != kinds:
                    self._changed(addition.group)
                if not counts:
                    del self._by_group[addition.group]

    def amend(self, group: str, spec: GangSpec) -> GangSpec:
        succeeded: dict[str, int] = {}
        for each in self._by_group.get(group, ()):
            succeeded[each.owner] = max(each.succeeded, succeeded.get(each.owner, 0))
        return spec._replace(succeeded=sum(succeeded.values()))
