"""When to change a victim again, so that its container sees the notice or its withdrawal.

The kubelet rewrites a pod's downward API files on each change to the pod. But it misses a change
that comes while it is busy with another pod's volumes, as it is when several victims of one node
are told together, and then looks again only after 60 to 90 s. So each such pod is changed twice
more, and the pods of one node take turns. One change adds an annotation, and the next removes it.
"""

import random
from dataclasses import dataclass

from quotagate.api import keys
from quotagate.engine.model.wording import instant
from quotagate.kube.objects import Json

_AFTER_SECONDS = 2
# Uneven, so that two pods that collide in one round do not in the next.
_TURN_SECONDS = (0.25, 0.5)
_FIELDS_WITH_THE_NOTICE = ("metadata.annotations", f"metadata.annotations['{keys.EVICT_AT}']")


@dataclass(frozen=True, slots=True)
class Refresh:
    node: str
    at: float
    is_last: bool

    @property
    def annotations(self) -> Json:
        return {keys.REFRESHED_AT: None if self.is_last else instant(self.at)}


class Refreshes:
    """The next refresh of each pod, by UID."""

    def __init__(self) -> None:
        self._next: dict[str, Refresh] = {}
        self._last_turn: dict[str, float] = {}

    def start(self, stored: Json, now: float) -> None:
        """The pod's notice has just been written or removed."""
        uid, node = stored["metadata"]["uid"], stored["spec"].get("nodeName")
        if not node or not _mounts_the_notice(stored["spec"]):
            return
        if (planned := self._next.get(uid)) and planned.at >= now + _AFTER_SECONDS:
            # It keeps its turn, or plans that come and go would put every turn off without end.
            self._next[uid] = Refresh(node, planned.at, is_last=False)
        else:
            self._plan(uid, node, now, is_last=False)

    def get(self, uid: str) -> Refresh | None:
        return self._next.get(uid)

    def done(self, uid: str, now: float) -> None:
        if (refresh := self._next.pop(uid, None)) and not refresh.is_last:
            self._plan(uid, refresh.node, now, is_last=True)

    def forget(self, uid: str) -> None:
        self._next.pop(uid, None)

    def _plan(self, uid: str, node: str, now: float, *, is_last: bool) -> None:
        if not self._next:
            self._last_turn.clear()
        turn = self._last_turn.get(node, 0) + random.uniform(*_TURN_SECONDS)
        self._last_turn[node] = at = max(now + _AFTER_SECONDS, turn)
        self._next[uid] = Refresh(node, at, is_last)


def _mounts_the_notice(spec: Json) -> bool:
    volumes = spec.get("volumes") or []
    projected = [each for v in volumes for each in v.get("projected", {}).get("sources") or []]
    return any(
        item.get("fieldRef", {}).get("fieldPath") in _FIELDS_WITH_THE_NOTICE
        for source in (*volumes, *projected)
        for item in source.get("downwardAPI", {}).get("items", [])
    )
