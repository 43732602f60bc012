"""What owners mean for each other: whose work runs on whose pods, and what has succeeded below."""

from collections import Counter
from collections.abc import Callable, Mapping

from quotagate.common.interning import shared_text
from quotagate.kube.resources import Resource
from quotagate.workloads.kinds.table import Kinds
from quotagate.workloads.model import Owner, Reference


def owner_key(resource: Resource, namespace: str, name: str) -> str:
    return f"{namespace}/{name}/{resource.kind}.{resource.group}"


def key_of(owner: Owner) -> str:
    return shared_text(owner_key(owner.kind.resource, owner.namespace, owner.name))


class OwnerRelations:
    """`changed` is told the key of each owner of which there is a new answer."""

    def __init__(self, kinds: Kinds, changed: Callable[[str], None]) -> None:
        self._kinds, self._changed = kinds, changed
        # Both by the key of an owner: the others whose work runs on its pods, by their UIDs,
        self._guests: dict[str, dict[str, Owner]] = {}
        # and the pods that the Jobs under it have counted as succeeded, by part.
        self._successes: dict[str, Counter[str]] = {}

    def replace(self, before: Owner | None, after: Owner | None) -> None:
        for owner, sign in ((before, -1), (after, 1)):
            if owner:
                self._count_successes(owner, sign)
                self._note_guest(owner, stays=sign > 0 and not owner.ended)

    def guests_of(self, owner: Owner) -> list[Owner]:
        return list(self._guests.get(key_of(owner), {}).values()) if self._guests else []

    def succeeded_under(self, owner: Owner | None) -> Mapping[str, int]:
        if owner is None:
            return {}
        return dict(owner.succeeded) or self._successes.get(key_of(owner), {})

    def _count_successes(self, owner: Owner, sign: int) -> None:
        if owner.succeeded and (key := self._key(owner, owner.controller)):
            counts = self._successes.pop(key, Counter())
            counts[owner.part_of] += sign * sum(n for _, n in owner.succeeded)
            if counts := +counts:
                self._successes[key] = counts
            self._changed(key)

    def _note_guest(self, owner: Owner, *, stays: bool) -> None:
        if key := self._key(owner, owner.runs_on):
            guests = self._guests.pop(key, {})
            guests.pop(owner.uid, None)
            if stays:
                guests[owner.uid] = owner
            if guests:
                self._guests[key] = guests
            self._changed(key)

    def _key(self, owner: Owner, other: Reference | None) -> str | None:
        kind = other and self._kinds.find(other.api_version, other.kind)
        return owner_key(kind.resource, owner.namespace, other.name) if other and kind else None
