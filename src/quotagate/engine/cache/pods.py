"""What the engine remembers about one pod."""

import math
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from quotagate.engine.cache.accounts import ByAccount, Tally
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.model.amounts import Amounts, total
from quotagate.engine.model.cards import CardUse
from quotagate.engine.model.decisions import Membership, Release
from quotagate.engine.model.objects import FINISHED, Flavor, Pod, SharedClaim, Stage
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.signature import Signature, signature_of

if TYPE_CHECKING:
    from quotagate.engine.cache.reservations import Nomination
    from quotagate.engine.cache.wins import Win


class State(IntEnum):
    # Pending with no gate, and never seen by our webhook.
    UNMANAGED = 0
    GATED = 1
    # Not started, but its room is held: it is nominated, or stands in for a pod that is to come.
    HELD = 2
    # Admitted: from here to BOUND the pod is in `used`.
    RELEASED = 3
    UNSCHEDULABLE = 4
    # Without a node for longer than the policy allows.
    OVERDUE = 5
    BOUND = 6
    # Terminating for longer than the policy allows. It still takes its place on the node.
    STUCK = 7
    # Done, or deleted before it had a node.
    FINISHED = 8


WAITING = frozenset({State.GATED, State.HELD})
UNPLACED = frozenset({State.RELEASED, State.UNSCHEDULABLE, State.OVERDUE})
ADMITTED = UNPLACED | {State.BOUND}
_PENDING = frozenset({State.UNMANAGED, State.RELEASED, State.UNSCHEDULABLE})
_ON_A_NODE = (Stage.BOUND, Stage.RUNNING)
# A plan is made again within this time, which is no break in its victims' notice.
_REPLANNING = 1

# The quota whose policy names its members, and one of those.
Member = tuple[Quota, str]


class Charge(NamedTuple):
    """What was posted to a quota, stored so that exactly this is refunded."""

    quota: Quota
    amounts: Amounts
    tallies: tuple[Tally, ...]
    # Set if a pod of higher priority may displace it.
    priority: int | None
    members: tuple[Member, ...]

    @property
    def resources(self) -> frozenset[str]:
        return frozenset([resource for resource, amount in self.amounts.items() if amount])


class Slot(NamedTuple):
    """What was posted to a node: whether the pod is there now, and once leaving pods have gone."""

    node: str
    requests: Amounts
    now: bool
    later: bool
    # On learning which cards a pod has, others may fit after all.
    uses: tuple[CardUse, ...] = ()


class Start(NamedTuple):
    """A pod's way from its release to its node."""

    # None if somebody else released it, or if the node was found afterwards.
    release: Release | None
    # The node on which it is expected to land.
    assumed_node: str | None


class Clock(NamedTuple):
    """Since when a waiting pod has had a right to reclaim, and a plan."""

    entitled: float
    planned: float | None
    # It gave up a hold for a plan, and the start time that this had promised.
    had_a_hold: bool = False
    starts_by: float | None = None
    # What `planned` was when a search last failed, and when that was.
    lapsed: tuple[float, float] | None = None

    def without_plan(self, now: float) -> "Clock":
        return (
            self
            if self.planned is None
            else self._replace(planned=None, lapsed=(self.planned, now))
        )

    def planned_since(self, now: float) -> float:
        """If it has a plan now. One that fails and is found again at once has had no break."""
        if self.planned is not None:
            return self.planned
        return self.lapsed[0] if self.lapsed and now <= self.lapsed[1] + _REPLANNING else now

    def is_starving(self, now: float, policy: Policy) -> bool:
        return self.had_a_hold or self.entitled + policy.hold_after <= now


class Told(NamedTuple):
    """From when until when a victim has had notice, and of which time."""

    since: float
    until: float
    due: float


# In a queue: negated priority, negated queue priority, age, `gated_at` and number.
PodOrder = tuple[int, int, float, int, int]


class PodRecord:
    __slots__ = (
        "admitted_at", "amounts", "borne", "charge", "clock", "evicted_at", "flavors", "gone_by",
        "membership", "nomination", "number", "occupied", "placeholder", "pod", "promised", "quota",
        "replaces", "signed", "slot", "start", "state", "told", "victim_of", "was_evicted", "win",
        "within_min_since",
    )  # fmt: skip

    def __init__(self, pod: Pod, number: int, membership: Membership, quota: Quota) -> None:
        self.pod = pod
        # The order in which the engine first saw them, which breaks the last tie.
        self.number = number
        self.membership = membership
        self.quota = quota
        self.state = State.UNMANAGED
        # Its signature once somebody has asked for it, until the pod or its quota changes.
        self.signed: Signature | None = None
        # It stands in for pods that do not exist yet.
        self.placeholder = False
        # For a placeholder, the pod that is moved. For a Deployment's surge pod, the old one.
        self.replaces: PodRecord | None = None
        self.flavors: tuple[Flavor, ...] = ()
        # What the webhook allowed and the watch has yet to show, and when that runs out.
        self.promised: tuple[Amounts, float] | None = None
        # The shared claims that it is charged for, and those that it takes from its node.
        self.borne: tuple[SharedClaim, ...] = ()
        self.occupied: tuple[SharedClaim, ...] = ()
        # What its quota pays, flavors included.
        self.amounts = pod.charge
        self.charge: Charge | None = None
        self.slot: Slot | None = None
        self.admitted_at: float | None = None
        self.start: Start | None = None
        # As a preemptor,
        self.clock: Clock | None = None
        self.within_min_since: float | None = None
        self.nomination: Nomination | None = None
        self.win: Win | None = None
        # and as a victim: chosen by a plan that is not yet due, and then evicted.
        self.victim_of: Nomination | None = None
        self.told: Told | None = None
        self.evicted_at: float | None = None
        # The watch has not shown that eviction in time, and yet it may have worked.
        self.was_evicted = False
        # Under the reclaim deadline, whatever its grace period is.
        self.gone_by: float | None = None

    def state_at(self, now: float, policy: Policy) -> State:
        pod = self.pod
        if pod.stage in FINISHED or (pod.grace_ends is not None and pod.node is None):
            return State.FINISHED
        if pod.grace_ends is not None and pod.grace_ends + policy.terminating_timeout <= now:
            return State.STUCK
        if self.admitted_at is None:
            if pod.stage is Stage.UNMANAGED:
                return State.UNMANAGED
            return State.HELD if self.nomination else State.GATED
        if self.placeholder:
            return State.HELD
        if pod.stage in _ON_A_NODE:
            return State.BOUND
        if pod.stage is not Stage.GATED and self.admitted_at + policy.unschedulable_timeout <= now:
            return State.OVERDUE
        return State.UNSCHEDULABLE if pod.stage is Stage.UNSCHEDULABLE else State.RELEASED

    def mark_as_victim(self, plan: "Nomination | None", due: float, now: float) -> None:
        """With no plan, its notice ends."""
        self.victim_of = plan
        self.told = Told(self.told_since(now), math.inf if plan else now, due)

    def told_since(self, now: float) -> float:
        """Since when it has had notice without a break, if it is a victim now."""
        return self.told.since if self.told and now <= self.told.until + _REPLANNING else now

    def told_due(self, now: float) -> float:
        """When it expects to be evicted. Never, if it has no notice."""
        return self.told.due if self.told and now <= self.told.until + _REPLANNING else math.inf

    @property
    def requests(self) -> Amounts:
        """What it takes from a node."""
        return requests_with(self.pod, self.occupied) if self.occupied else self.pod.requests

    @property
    def nominated_node(self) -> str | None:
        """Where the scheduler's own preemption is making room for it."""
        return self.pod.nominated_node if self.state in _PENDING and not self.nomination else None

    @property
    def signature(self) -> Signature:
        self.signed = self.signed or _one_copy(signature_of(self.pod, self.quota.name))
        return self.signed

    @property
    def order(self) -> PodOrder:
        pod = self.pod
        age = pod.queued_at or pod.created
        return (-pod.priority, -pod.queue_priority, age, pod.gated_at, self.number)

    @property
    def gang_key(self) -> str | None:
        return self.pod.gang and f"{self.pod.namespace}/{self.pod.gang}"

    @property
    def calls_in_loans(self) -> bool:
        """It stands for the idle part of what its quota keeps, as before a window."""
        return self.placeholder and not self.pod.namespace

    @property
    def is_for_a_move(self) -> bool:
        return self.placeholder and self.replaces is not None

    @property
    def is_ready(self) -> bool:
        return self.pod.stage is Stage.RUNNING and self.pod.ready and not self.is_terminating

    @property
    def is_admitted(self) -> bool:
        return self.state in ADMITTED

    @property
    def has_a_node(self) -> bool:
        """Or is released, and expected on one at any moment."""
        return bool(self.pod.node or (self.slot and self.slot.now))

    @property
    def is_terminating(self) -> bool:
        return self.evicted_at is not None or self.pod.grace_ends is not None

    @property
    def is_leaving(self) -> bool:
        """Or is a victim that may yet be spared."""
        return self.victim_of is not None or self.is_terminating

    @property
    def is_managed(self) -> bool:
        """False for pods that are counted, but never gated or evicted."""
        pod = self.pod
        return self.membership.gated and not (pod.exempt or (pod.daemon and self.quota.outside))

    @property
    def is_unlimited(self) -> bool:
        """It asks for nothing that its quota has a share of, so no min covers it."""
        return not any(a.is_shared and self.amounts.get(r) for r, a in self.quota.accounts.items())

    @property
    def holds_devices(self) -> bool:
        """Of those that its quota limits."""
        return self.quota.limits_a_device(filter(self.amounts.get, self.amounts))

    @property
    def may_start(self) -> bool:
        """Gated, with nothing but room, or its gang, in the way."""
        pod = self.pod
        return (
            self.state in WAITING
            and self.admitted_at is None
            and not (self.membership.refusal or pod.veto or pod.other_gates)
        )

    @property
    def needs_node(self) -> bool:
        """Released, but turned down by the scheduler, with no node in view."""
        return (
            self.pod.stage is Stage.UNSCHEDULABLE
            and self.state in UNPLACED
            and not (self.nominated_node or (self.start and self.start.assumed_node))
            and not (self.membership.refusal or self.is_leaving)
        )


@lru_cache(maxsize=4096)
def _one_copy(signature: Signature) -> Signature:
    return signature


def requests_with(pod: Pod, claims: tuple[SharedClaim, ...]) -> Amounts:
    return total([pod.requests, *(each.requests for each in claims)]) if claims else pod.requests


def charge_with(pod: Pod, claims: tuple[SharedClaim, ...]) -> Amounts:
    return total([pod.charge, *(each.charge for each in claims)]) if claims else pod.charge


def charge_of(records: Iterable[PodRecord]) -> ByAccount:
    """At the pods' own quotas."""
    charge: ByAccount = {}
    for record in records:
        record.quota.add_own(charge, record.amounts)
    return charge


# Pods that start together or not at all: one pod, or the minimum of a gang.
Workload = tuple[PodRecord, ...]
