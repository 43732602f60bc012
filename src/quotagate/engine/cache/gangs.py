"""Gangs: their members, kept by role and phase so that no event goes through them all."""

import math
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

from quotagate.engine.cache.pods import UNPLACED, WAITING, PodRecord, State
from quotagate.engine.model.decisions import GangFigures
from quotagate.engine.model.objects import GangSpec, Role, Stage

# A change to one gang of a group lines up all of them again.
MAX_LINKED_GANGS = 16


class Phase(IntEnum):
    # Gated, and able to start.
    WAITING = 0
    UNPLACED = 1
    PLACED = 2
    SUCCEEDED = 3
    # Gated for a reason of its own, terminating, or failed.
    OTHER = 4
    # Placeholders, before and after their room is held.
    EXPECTED = 5
    HELD = 6


LIVE = (Phase.UNPLACED, Phase.PLACED)


def _phase_of(record: PodRecord) -> Phase:
    if record.placeholder:
        return Phase.EXPECTED if record.admitted_at is None else Phase.HELD
    if record.state in WAITING:
        return Phase.WAITING if record.may_start else Phase.OTHER
    if record.is_admitted and not record.is_terminating:
        return Phase.UNPLACED if record.state in UNPLACED else Phase.PLACED
    return Phase.SUCCEEDED if record.pod.stage is Stage.SUCCEEDED else Phase.OTHER


class Gang:
    def __init__(self, key: str) -> None:
        self.key = key
        self.pod_group: GangSpec | None = None
        self.partners: tuple[str, ...] = ()
        self.is_declared = self.has_replicas = False
        self.members: dict[PodRecord, tuple[Phase, str]] = {}
        # Live members that a plan has chosen.
        self.victims: dict[PodRecord, None] = {}
        # When the first of its live members got a node.
        self.began: float | None = None
        self._by_phase: list[dict[str, dict[PodRecord, None]]] = [{} for _ in Phase]
        # The settings that the members give, in order of their last change.
        self._declared: dict[PodRecord, GangSpec] = {}
        # By owner: members that succeeded and were then deleted.
        self._deleted_successes: Counter[str] = Counter()

    @property
    def spec(self) -> GangSpec | None:
        return self.pod_group or next(reversed(self._declared.values()), None)

    @property
    def roles(self) -> tuple[Role, ...]:
        """A gang without roles has one, with no name. With no PodGroup, it needs every member."""
        spec = self.spec
        minimum = spec.min_members if spec else max(self.count(*LIVE), 1)
        return spec.roles if spec and spec.roles else (Role("", minimum),)

    def file(self, record: PodRecord, *, gone: bool = False) -> None:
        if old := self.members.pop(record, None):
            del self._by_phase[old[0]][old[1]][record]
            if gone and old[0] is Phase.SUCCEEDED and record.pod.owner:
                self._deleted_successes[record.pod.owner] += 1
        pod = record.pod
        self.victims.pop(record, None)
        if gone or self._declared.get(record) != pod.gang_spec:
            self._declared.pop(record, None)
        if not (gone or old or self.members) and pod.owner not in self._deleted_successes:
            # Another run of the same name has begun.
            self._deleted_successes.clear()
        if not gone:
            self._add(record, was_done=old is not None and old[0] is Phase.SUCCEEDED)
        if self.began is not None and not self.count(*LIVE):
            self.began = None

    def _add(self, record: PodRecord, *, was_done: bool) -> None:
        pod, phase = record.pod, _phase_of(record)
        if phase is Phase.SUCCEEDED and record.is_terminating and not was_done:
            # It exited with 0 because it was told to stop.
            phase = Phase.OTHER
        self.members[record] = (phase, pod.role)
        self._by_phase[phase].setdefault(pod.role, {})[record] = None
        if record.victim_of and phase in LIVE:
            self.victims[record] = None
        self.has_replicas = self.has_replicas or pod.replica is not None
        if pod.gang_spec:
            self._declared.setdefault(record, pod.gang_spec)
        if phase is Phase.PLACED and pod.since is not None:
            self.began = min(pod.since, pod.since if self.began is None else self.began)

    @property
    def role_names(self) -> list[str]:
        """Of all that have started or have room held, even if its settings do not list them."""
        phases = (self._by_phase[phase] for phase in (*LIVE, Phase.HELD))
        return list(dict.fromkeys(role for each in phases for role, pods in each.items() if pods))

    @property
    def placeholder_roles(self) -> list[str]:
        return [*self._by_phase[Phase.EXPECTED], *self._by_phase[Phase.HELD]]

    def count(self, *phases: Phase, role: str = "") -> int:
        return sum(map(len, self._sets(phases, role)))

    def each(self, *phases: Phase, role: str = "") -> Iterator[PodRecord]:
        for members in self._sets(phases, role):
            yield from members

    def lacking(self, phases: tuple[Phase, ...] = LIVE) -> dict[Role, int]:
        """How many more members of each role must start for it to have its minimum."""
        done, unknown = self._succeeded()
        lacking = {}
        for role in self.roles:
            have = self.count(*phases, role=role.name)
            have += done[role.name] if role.name else done.total()
            gap = max(role.minimum - have, 0)
            lacking[role], unknown = max(gap - unknown, 0), max(unknown - gap, 0)
        return lacking

    def phase_of(self, record: PodRecord) -> Phase | None:
        return self.members[record][0] if record in self.members else None

    def role_of(self, record: PodRecord) -> Role:
        name = record.pod.role
        return next((role for role in self.roles if role.name in ("", name)), Role(name, 0))

    def figures(self) -> GangFigures:
        pods = [record.pod for record in self.members if not record.placeholder]
        stages = Counter(pod.stage for pod in pods)
        return GangFigures(
            min_members=self.spec.min_members if self.spec else None,
            members=len(pods),
            admitted=self.count(*LIVE),
            scheduled=sum(pod.node is not None for pod in pods),
            running=stages[Stage.RUNNING],
            succeeded=stages[Stage.SUCCEEDED],
            failed=stages[Stage.FAILED],
        )

    def _sets(self, phases: tuple[Phase, ...], role: str) -> list[dict[PodRecord, None]]:
        if role:
            return [self._by_phase[phase].get(role, {}) for phase in phases]
        return [members for phase in phases for members in self._by_phase[phase].values()]

    def _succeeded(self) -> tuple[Counter[str], int]:
        """Members of this run that have done their part: by role, and those that are gone."""
        spec = self.spec
        if spec is None or not spec.once_satisfied:
            return Counter(), 0
        if not (self.count(Phase.SUCCEEDED) or self._deleted_successes):
            return Counter(), spec.succeeded
        present = [record.pod for record in self.members if record.state is not State.FINISHED]
        owners = {pod.owner for pod in present}
        # Pods with no owner are of one run if they were there together.
        oldest = min((pod.created for pod in present if pod.owner is None), default=math.inf)
        done = Counter(
            pod.role
            for pod in (record.pod for record in self.each(Phase.SUCCEEDED))
            if (pod.owner in owners if pod.owner else oldest <= (pod.since or pod.created))
        )
        deleted = sum(n for owner, n in self._deleted_successes.items() if owner in owners)
        return done, max(deleted, spec.succeeded - done.total())


class Gangs:
    def __init__(self) -> None:
        self.by_key: dict[str, Gang] = {}
        # Gangs that have changed, until somebody takes the set.
        self.changed: dict[str, None] = {}
        # By gang: members that have left their room and may be made again, until they are taken.
        self.departed: dict[str, list[PodRecord]] = {}
        self._named_by: dict[str, set[str]] = {}
        self._followers: dict[str, dict[str, None]] = {}

    def of(self, record: PodRecord) -> Gang | None:
        key = record.gang_key
        return self.by_key.get(key) if key else None

    def file(self, record: PodRecord, *, gone: bool = False) -> None:
        if key := record.gang_key:
            gang = self._get(key)
            was_live = gang.phase_of(record) in LIVE
            gang.file(record, gone=gone)
            has_left = was_live and gang.phase_of(record) in (None, Phase.OTHER)
            if has_left and record.pod.restarted_by:
                self.departed.setdefault(key, []).append(record)
            self._relink(gang)

    def set_pod_group(self, key: str, spec: GangSpec | None) -> None:
        gang = self._get(key)
        if old := gang.pod_group and gang.pod_group.follows:
            del self._followers[old][key]
            if not self._followers[old]:
                del self._followers[old]
        if spec and spec.follows:
            self._followers.setdefault(spec.follows, {})[key] = None
        gang.pod_group = spec
        self._relink(gang)

    def group(self, key: str) -> list[Gang]:
        """The gangs that start and leave together with this one, be they only named so far."""
        return [self.by_key.get(each) or Gang(each) for each in self._linked(key) or [key]]

    def has_too_many_links(self, gang: Gang) -> bool:
        return _names_too_many(gang) or self._linked(gang.key) is None

    def touch_links(self, gang: Gang) -> None:
        """Past the limit a group is not lined up as one, so the news goes from gang to gang."""
        named_by = sorted(self._named_by.get(gang.key, ()))
        self.changed.update(dict.fromkeys((*gang.partners, *named_by)))

    def _linked(self, key: str) -> list[str] | None:
        """None past the limit."""
        keys = [key]
        for each in keys:
            gang = self.by_key.get(each)
            named, named_by = set(gang.partners if gang else ()), self._named_by.get(each, set())
            home = each.partition("/")[0] + "/"
            # Across namespaces both sides must agree, or one tenant could reach another's gang.
            linked = named & named_by | {k for k in named | named_by if k.startswith(home)}
            keys += sorted(linked.difference(keys))
            if len(keys) > MAX_LINKED_GANGS:
                return None
        return sorted(keys)

    def awaited(self, gang: Gang) -> str | None:
        """A gang that this one names, and that has yet to say whom it names."""
        unknown = (k for k in gang.partners if k not in self.by_key or not self.by_key[k].spec)
        return next(unknown, None)

    def has_started(self, key: str) -> bool:
        gang = self.by_key.get(key)
        return bool(gang and gang.count(*LIVE, Phase.SUCCEEDED))

    def _get(self, key: str) -> Gang:
        self.changed[key] = None
        if self._followers:
            self.changed.update(self._followers.get(key, ()))
        return self.by_key.get(key) or self.by_key.setdefault(key, Gang(key))

    def _relink(self, gang: Gang) -> None:
        """Take in whom the gang names as partners, and drop it if nothing is left of it."""
        spec = gang.spec
        partners = spec.group if spec and not _names_too_many(gang) else ()
        if gang.is_declared != bool(spec):
            gang.is_declared = bool(spec)
            self.changed.update(dict.fromkeys(sorted(self._named_by.get(gang.key, ()))))
        if partners != gang.partners:
            for partner in set(gang.partners):
                self._named_by[partner].remove(gang.key)
                if not self._named_by[partner]:
                    del self._named_by[partner]
            for partner in partners:
                self._named_by.setdefault(partner, set()).add(gang.key)
            self.changed.update(dict.fromkeys((*gang.partners, *partners)))
            gang.partners = partners
        if not gang.members and gang.pod_group is None:
            del self.by_key[gang.key]


def _names_too_many(gang: Gang) -> bool:
    return gang.spec is not None and len(gang.spec.group) > MAX_LINKED_GANGS
