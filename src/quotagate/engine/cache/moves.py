"""Whose pods have been moved, and the room that waits for their replacements."""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from quotagate.engine.cache.pods import PodRecord, Workload
from quotagate.engine.model.objects import NO_NOTES, OwnerNotes

# One owner's pods are moved once in this time.
MOVE_EVERY = 24 * 3600
# A replacement has this long to become ready, from when the pod that it replaces should be gone.
STEP_SECONDS = 600


class Move(NamedTuple):
    """One pod, or one whole gang, and the nodes that it goes to."""

    owner: str
    places: dict[PodRecord, str]


class Step:
    """An owner's pods that have been evicted, until their replacements are ready."""

    def __init__(self, placeholders: list[PodRecord], ends: float) -> None:
        self.placeholders = placeholders
        self.ends = ends
        # The pods that have been admitted in their room.
        self.successors: list[PodRecord] = []

    @property
    def is_done(self) -> bool:
        return not self.placeholders and all(record.is_ready for record in self.successors)

    @property
    def was_refused(self) -> bool:
        moved = (each.replaces for each in self.placeholders if each.replaces)
        return any(record.is_admitted and not record.is_terminating for record in moved)


class _Moved(NamedTuple):
    at: float
    # Pods that the engine first saw after this one are replacements.
    number: int


class Moves:
    def __init__(self) -> None:
        self.notes: dict[str, OwnerNotes] = {}
        # Both by owner.
        self.steps: dict[str, list[Step]] = {}
        self._moved: dict[str, _Moved] = {}
        # It goes up whenever a pod may have become one that is willing to be moved.
        self.version = 0

    def follow(self, record: PodRecord) -> None:
        pod = record.pod
        if pod.node and (pod.deployment or pod.is_job or self.is_movable(record)):
            self.version += 1

    def set_notes(self, owner: str, notes: OwnerNotes) -> bool:
        """Returns whether that is news."""
        old = self.notes.pop(owner, NO_NOTES)
        if notes != NO_NOTES:
            self.notes[owner] = notes
        self.version += notes != old
        return notes != old

    def is_movable(self, record: PodRecord) -> bool | None:
        """By the annotation on its owner, or else on the pod. "false" on either counts."""
        said = self.notes.get(record.pod.owner_key or "", NO_NOTES).movable, record.pod.movable
        return False if False in said else said[0] or said[1]

    def moved_at(self, owner: str, now: float) -> float | None:
        """When the day began in which its pods have been moved."""
        own, noted = self._moved.get(owner), self.notes.get(owner, NO_NOTES).moved_at
        # A tenant can write any time there, and one to come would shield nothing more than "false".
        times = (time for time in (own and own.at, noted) if time is not None)
        return max((time for time in times if time + MOVE_EVERY > now), default=None)

    def has_had_its_turn(self, record: PodRecord, asked_at: float, now: float) -> bool:
        """Within the day, only pods that have not moved may, for one that was waiting then."""
        owner = record.pod.owner_key or ""
        if (moved_at := self.moved_at(owner, now)) is None:
            return False
        if (own := self._moved.get(owner)) and own.at == moved_at:
            return record.number > own.number or asked_at >= moved_at + 1
        return record.pod.created >= moved_at or asked_at >= moved_at + 1

    def note_move(self, owner: str, number: int, now: float) -> float:
        """Returns the time to put on record. Stored times have whole seconds."""
        if (moved_at := self.moved_at(owner, now)) is None:
            self._moved = {k: each for k, each in self._moved.items() if each.at + MOVE_EVERY > now}
            self._moved[owner] = _Moved(moved_at := math.floor(now), number)
        return moved_at

    def give_up_on(self, owner: str, now: float) -> None:
        """A replacement did not become ready, so no more of its pods are moved that day."""
        self._moved[owner] = _Moved(self.moved_at(owner, now) or math.floor(now), -1)

    def room_for(
        self, pods: Iterable[PodRecord], taken: Container[PodRecord] = ()
    ) -> list[PodRecord]:
        """The placeholders that these gated pods, one or a gang, could take over."""
        for record in pods:
            for step in self.steps.get(record.pod.owner_key or "", ()):
                moved = [each.replaces for each in step.placeholders if each.replaces]
                if (
                    any(_is_like(record, each) for each in moved)
                    and step.placeholders[0] not in taken
                ):
                    return list(step.placeholders)
        return []

    def take_over(self, workload: Workload, placeholders: Workload) -> None:
        for step in self.steps.get(workload[0].pod.owner_key or "", ()):
            if not set(step.placeholders).isdisjoint(placeholders):
                step.placeholders, step.successors = [], list(workload)


def _is_like(record: PodRecord, moved: PodRecord) -> bool:
    pod, old = record.pod, moved.pod
    return (pod.gang, pod.requests, record.quota) == (old.gang, old.requests, moved.quota)
