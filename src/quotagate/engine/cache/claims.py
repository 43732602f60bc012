"""Claims that several pods share. In each quota one of those pods, the bearer, is charged.

Each quota pays for itself, or a claim that passed from one to another could break a max.
While a claim passes from a leaving pod to a nominated one it has two bearers: for now, and later.
"""

import math
from collections.abc import Iterator
from enum import IntEnum

from sortedcontainers import SortedDict

from quotagate.engine.cache.pods import UNPLACED, WAITING, PodRecord, State, Workload
from quotagate.engine.model.objects import SharedClaim

# A claim's key, and a quota's name.
Sharing = tuple[str, str]


class Standing(IntEnum):
    """The first in this order bears the claim, so it is free only once its last user has gone."""

    BOUND = 0
    RELEASED = 1
    HELD = 2
    LEAVING = 3
    WAITING = 4
    # No quota pays for it any more, but it keeps the devices.
    STUCK = 5
    ENDED = 6


_Place = tuple[Standing, float, int]


class Claims:
    def __init__(self) -> None:
        self._users: dict[Sharing, SortedDict[_Place, PodRecord]] = {}
        self._filed: dict[PodRecord, tuple[_Place, list[Sharing]]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def file(self, record: PodRecord, *, gone: bool = False) -> list[PodRecord]:
        """After any change to a pod. Returns the others that have gained or lost a claim."""
        place = place_of(record)
        old_place, old = self._filed.get(record, (place, []))
        new = [] if gone else [sharing(record, claim) for claim in record.pod.shared_claims]
        before = {key: self._parts(key) for key in (*old, *new)}
        self._filed.pop(record, None)
        for key in old:
            del self._users[key][old_place]
            if not self._users[key]:
                del self._users[key]
        for key in new:
            self._users.setdefault(key, SortedDict())[place] = record
        if new:
            self._filed[record] = place, new
        claims = list(zip(record.pod.shared_claims, new, strict=False))
        record.borne = tuple(claim for claim, key in claims if record in self._bearers(key))
        record.occupied = tuple(claim for claim, key in claims if record in self._occupants(key))
        passed = [(was, self._parts(key)) for key, was in before.items()]
        moved = (each for was, now in passed if was != now for each in (*was[1], *now[1]))
        return [each for each in dict.fromkeys(moved) if each is not record]

    def bearer(self, key: Sharing) -> PodRecord | None:
        users = self._users.get(key)
        return users.peekitem(0)[1] if users else None

    def to_pay(self, workload: Workload) -> dict[PodRecord, tuple[SharedClaim, ...]]:
        """The claims that its pods would bear once it had started."""
        paying: dict[PodRecord, tuple[SharedClaim, ...]] = {}
        seen, members = set(), set(workload)
        for record in sorted(workload, key=place_of):
            for claim in record.pod.shared_claims:
                bearer = self.bearer(key := sharing(record, claim))
                is_paid = bearer and bearer not in members and standing_of(bearer) <= Standing.HELD
                if not (is_paid or key in seen):
                    seen.add(key)
                    paying[record] = (*paying.get(record, ()), claim)
        return paying

    def held_for_another(
        self, workload: Workload, *, check_nodes: bool
    ) -> tuple[SharedClaim, PodRecord] | None:
        """A claim whose room is only held, or has no node, so nobody else can start on it yet."""
        for record in workload:
            for claim in record.pod.shared_claims:
                bearer = self.bearer(sharing(record, claim))
                if bearer is None or bearer in workload:
                    continue
                lacks_a_node = check_nodes and bearer.state in UNPLACED and not bearer.has_a_node
                if bearer.state is State.HELD or lacks_a_node:
                    return claim, bearer
        return None

    def holders(self, key: Sharing) -> Iterator[PodRecord]:
        """The users that keep it in use."""
        for (standing, _, _), record in self._users.get(key, {}).items():
            if standing > Standing.LEAVING:
                return
            yield record

    def has_a_stuck_user(self, key: Sharing) -> bool:
        return bool(self._first(key, Standing.STUCK))

    def would_pass_on(self, bearer: PodRecord) -> bool:
        """Another pod holds a claim that it pays for, so its going does not free that."""
        keys = (sharing(bearer, claim) for claim in bearer.borne)
        return any(other is not bearer for key in keys for other in self.holders(key))

    def next_users(self, bearer: PodRecord) -> list[PodRecord]:
        """The nominated pods that would take its claims over, so that its going frees none."""
        return [
            record
            for claim in bearer.borne
            for (standing, _, _), record in self._users[sharing(bearer, claim)].items()
            if standing is Standing.HELD and record is not bearer
        ]

    def _parts(self, key: Sharing) -> tuple[list[PodRecord], list[PodRecord]]:
        return self._bearers(key), self._occupants(key)

    def _bearers(self, key: Sharing) -> list[PodRecord]:
        if not (users := self._users.get(key)):
            return []
        (standing, _, _), first = users.peekitem(0)
        is_passing = standing is Standing.HELD
        return [first, *self._first(key, Standing.LEAVING)] if is_passing else [first]

    def _occupants(self, key: Sharing) -> list[PodRecord]:
        """Who takes its devices on a node. The last user there does, until the next has a node."""
        if not (users := self._users.get(key)):
            return []
        (standing, _, _), first = users.peekitem(0)
        if standing in (Standing.BOUND, Standing.LEAVING, Standing.STUCK):
            return [first]
        return [first, *(self._first(key, Standing.LEAVING) or self._first(key, Standing.STUCK))]

    def _first(self, key: Sharing, standing: Standing) -> list[PodRecord]:
        """The first user of that standing, if there is one."""
        if not (users := self._users.get(key)):
            return []
        place = next(users.irange((standing, -math.inf, 0)), None)
        return [users[place]] if place and place[0] is standing else []


def sharing(record: PodRecord, claim: SharedClaim) -> Sharing:
    return claim.key, record.quota.name


def place_of(record: PodRecord) -> _Place:
    standing, pod = standing_of(record), record.pod
    if standing in (Standing.LEAVING, Standing.STUCK) and pod.node is None:
        # The devices are taken where the others are.
        return standing, math.inf, record.number
    if standing is Standing.LEAVING:
        # The slowest bears the claim, which is free only once that has gone.
        return standing, -(pod.grace_ends or (record.evicted_at or 0) + pod.grace), record.number
    # A pod that cannot be evicted bears it, so that the others can be.
    return standing, pod.preemptible, record.number


def standing_of(record: PodRecord) -> Standing:
    if record.is_admitted:
        if record.is_terminating:
            return Standing.LEAVING
        return Standing.BOUND if record.state is State.BOUND else Standing.RELEASED
    if record.state is State.HELD:
        return Standing.HELD
    if record.state is State.STUCK:
        return Standing.STUCK
    return Standing.WAITING if record.state in WAITING else Standing.ENDED
