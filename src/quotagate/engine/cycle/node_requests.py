"""Gangs that ask an autoscaler for all their nodes at once.

Such a gang is admitted and charged, but its releases are held back. Each node that comes is a
Ready reservation for it. It starts when every pod has one, or gives everything back.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from quotagate.engine.cache.accounts import summed_upward
from quotagate.engine.cache.nodes import NodeSet, footprint
from quotagate.engine.cache.pods import PodRecord, Start, State, Workload, charge_of
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cycle import stock_outs
from quotagate.engine.cycle.admit import book, releases_for
from quotagate.engine.fit.domains import Places
from quotagate.engine.fit.flavor_choices import with_each_choice
from quotagate.engine.fit.nodes import place, place_some
from quotagate.engine.fit.pod_sets import EVERYWHERE, pod_sets_of
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Assignment, Entitlement
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.autoscaling import TIME_TO_ARRIVE, Answer, NodeRequest, WantedPods
from quotagate.engine.model.decisions import Reason, Release, ReservationState, Wait
from quotagate.engine.model.objects import Stage
from quotagate.engine.model.selectors import Selector
from quotagate.engine.model.wording import instant, named
from quotagate.engine.queue.backoff import GangTimedOut, Unheard
from quotagate.engine.queue.pending import Queue

_TIME_TO_ACCEPT = 120
# What the API allows.
_MOST_POD_SETS, _MOST_PODS = 32, 16384
_FIRST_BACKOFF, _LONGEST_BACKOFF = 120, 3600


@dataclass
class _Waiting:
    request: NodeRequest
    workload: Workload
    entitlement: Entitlement
    # The domain that was asked for, if any.
    domain: Selector
    has_other_flavors: bool
    since: float
    answer: Answer = Answer.ASKED
    # In the autoscaler's words.
    cause: str = ""
    # The pods that have a node so far.
    places: Places = field(default_factory=dict)
    usable: NodeSet = EVERYWHERE
    kept: NodeSet = 0

    @property
    def ends(self) -> float:
        if self.answer in (Answer.REFUSED, Answer.UNHEARD):
            return self.since
        return self.since + (_TIME_TO_ACCEPT if self.answer is Answer.ASKED else TIME_TO_ARRIVE)


class NodeRequests:
    def __init__(self, queue: Queue) -> None:
        self._cache, self._queue = queue.cache, queue
        self._by_gang: dict[str, _Waiting] = {}
        # When each gang is next looked at.
        self.timers: Timers[str] = Timers()

    def __iter__(self) -> Iterator[NodeRequest]:
        return (each.request for each in self._by_gang.values())

    def is_for(self, fits: Assignment) -> bool:
        """A gang that has pods yet to be made cannot say what they are like."""
        request, key = fits.request, fits.request.first.gang_key
        if not (fits.for_growth and key and self._cache.groups.takes_requests):
            return False
        pods = request.workload
        return (
            1 < len(pods) <= _MOST_PODS
            and len(request.pod_sets) <= _MOST_POD_SETS
            and key not in self._by_gang
            and not any(
                r.placeholder or r.is_admitted or r.gang_key != key or _is_stopped(r) for r in pods
            )
            and not self._queue.backoff.get(Unheard(key), self._cache.now)
        )

    def ask(self, fits: Assignment) -> None:
        request, key = fits.request, fits.request.first.gang_key or ""
        wanted = tuple(
            WantedPods(s.pods[0].pod, len(s.pods), tuple(r for c in s.choices for r in c.require))
            for s in request.pod_sets
        )
        uids = frozenset(record.pod.uid for record in request.workload)
        choices = (choice for pod_set in request.pod_sets for choice in pod_set.choices)
        domain = tuple(r for c in choices if not c.flavor for r in c.require if r.operator == "In")
        self._by_gang[key] = waiting = _Waiting(
            NodeRequest(key, request.quota.name, wanted, uids),
            request.workload,
            fits.entitlement,
            domain,
            fits.has_other_flavors,
            self._cache.now,
        )
        book(fits, {}, keep=False)
        self._keep(waiting, fits.nodes)

    def answer(self, gang: str, answer: Answer, cause: str) -> bool:
        """Returns whether that is news."""
        waiting = self._by_gang.get(gang)
        if waiting is None or (answer, cause) == (waiting.answer, waiting.cause):
            return False
        waiting.answer, waiting.cause = answer, cause
        self.timers.set(gang, self._cache.now)
        return True

    def note(self, record: PodRecord) -> None:
        """After a change to one of their pods."""
        if (key := record.gang_key) in self._by_gang:
            self.timers.set(key or "", self._cache.now)

    def look_again(self, gained: NodeSet = EVERYWHERE, lost: NodeSet = 0) -> None:
        """Nodes have changed, or these have gained and lost room."""
        for key, waiting in self._by_gang.items():
            if gained & waiting.usable or lost & waiting.kept or gained == EVERYWHERE:
                self.timers.set(key, self._cache.now)

    def follow(self) -> Iterator[Release]:
        for key in list(self.timers.due(self._cache.now)):
            waiting = self._by_gang[key]
            if any(r.is_admitted and r.is_terminating for r in waiting.workload):
                # It has been evicted. If that is refused, it waits on.
                continue
            if all(map(_is_waiting, waiting.workload)) and _is_within_max(waiting.workload):
                yield from self._follow(waiting)
            else:
                self._give_back(waiting)

    def _follow(self, waiting: _Waiting) -> Iterator[Release]:
        cache = self._cache
        if not all(self._still_fits(record, node) for record, node in waiting.places.items()):
            self._keep(waiting, {})
        held = [cache.reservations.against_borrowers] if waiting.entitlement.beyond_share else []
        view = WhatIf(cache, *held)
        whole = self._request(waiting.workload)
        left = tuple(record for record in waiting.workload if record not in waiting.places)
        rest = self._request(left) if left else None
        found = (rest and place(rest, view, at_once=True)) or {}
        if whole and len(found) == len(left):
            places = waiting.places | found
            yield from self._start(waiting, Assignment(whole, waiting.entitlement, view, places))
        elif rest and waiting.ends > cache.now:
            waiting.usable, within = rest.groups.nodes, cache.nodes.selected(waiting.domain)
            self._keep(waiting, waiting.places | place_some(rest, view, True, within))
        else:
            self._give_back(waiting)
            self._back_off(waiting)

    def forget(self) -> None:
        for waiting in list(self._by_gang.values()):
            self._give_back(waiting)

    def _request(self, workload: Workload) -> Request | None:
        """In the flavors that they are charged to. None if those will not do any more."""
        cache = self._cache
        pod_sets, settled = pod_sets_of(cache, workload)
        ways = with_each_choice(cache, pod_sets) if cache.flavors.by_name else [(pod_sets, False)]
        own = (way for way, _ in ways if all(s.flavors == s.pods[0].flavors for s in way))
        return next((Request(cache, workload, way, settled) for way in own), None)

    def _keep(self, waiting: _Waiting, places: Places) -> None:
        cache, workload = self._cache, waiting.workload
        if places != waiting.places or workload[0] not in cache.reservations.ready:
            waiting.places = dict(places)
            cache.reservations.add_ready({record: places.get(record) for record in workload}, None)
            for record in workload:
                record.start = Start(None, places.get(record))
                cache.refresh(record)
        waiting.kept = cache.nodes.named(places.values())
        self.timers.set(waiting.request.gang, waiting.ends)
        self._queue.awaiting_nodes.update(dict.fromkeys(workload, _wait_of(waiting, len(places))))
        self._queue.reconsidered.add(waiting.request.quota)

    def _still_fits(self, record: PodRecord, node: str) -> bool:
        """The node may have gone or been tainted, or a pod that we do not gate may have landed."""
        info = self._cache.nodes.by_name.get(node)
        if info is None or not info.bit & self._cache.allowed_nodes(record):
            return False
        return all(min(info.now[r], info.later[r]) >= 0 for r in footprint(record.requests))

    def _start(self, waiting: _Waiting, fits: Assignment) -> Iterator[Release]:
        self._end(waiting)
        releases = releases_for(fits)
        for record, release in releases.items():
            record.admitted_at, record.start = self._cache.now, Start(release, None)
        book(fits, releases, keep=True)
        if lineup := self._queue.lineups.get(waiting.request.gang):
            lineup.awaits_growth = False
        yield from (releases[record] for record in waiting.workload)

    def _give_back(self, waiting: _Waiting) -> None:
        self._end(waiting)
        for record in waiting.workload:
            self._cache.take_back_release(record)

    def _end(self, waiting: _Waiting) -> None:
        del self._by_gang[waiting.request.gang]
        self.timers.set(waiting.request.gang, None)
        for record in waiting.workload:
            del self._queue.awaiting_nodes[record]
            self._cache.reservations.let_go(record)

    def _back_off(self, waiting: _Waiting) -> None:
        backoff, now, gang = self._queue.backoff, self._cache.now, waiting.request.gang
        if waiting.answer in (Answer.ASKED, Answer.UNHEARD):
            unheard = Wait(Reason.NO_NODE, "nobody took its request up", due=now + _LONGEST_BACKOFF)
            backoff.set(Unheard(gang), unheard)
            return
        if waiting.has_other_flavors:
            stock_outs.back_off(self._queue, waiting.workload[0])
            return
        key = GangTimedOut(gang, for_growth=True)
        due = now + backoff.next_length(key, _FIRST_BACKOFF, _LONGEST_BACKOFF)
        what = "were refused" if waiting.answer is Answer.REFUSED else "did not come"
        cause = f" ({waiting.cause})" if waiting.cause and waiting.answer is Answer.REFUSED else ""
        advice = f"its new nodes {what}{cause}, and are asked for again at {instant(due)}"
        backoff.set(
            key, Wait(Reason.NO_NODE, "", due=due, advice=advice), remember=_LONGEST_BACKOFF
        )


def _is_waiting(record: PodRecord) -> bool:
    is_gated = record.state is State.RELEASED and record.pod.stage is Stage.GATED
    return is_gated and not (record.membership.refusal or record.pod.veto or _is_stopped(record))


def _is_within_max(workload: Workload) -> bool:
    """A max may have been lowered since it was admitted."""
    levels = summed_upward(charge_of(workload)).items()
    return all(a.used - a.terminating <= a.max for a, amount in levels if a.quota and amount)


def _is_stopped(record: PodRecord) -> bool:
    return any(level.terms.stop for level in record.quota.path)


def _wait_of(waiting: _Waiting, placed: int) -> Wait:
    gang, pods = waiting.request.gang, len(waiting.workload)
    state = {
        Answer.ACCEPTED: "the autoscaler has accepted the request",
        Answer.ON_THEIR_WAY: "they are on their way",
    }.get(waiting.answer, "the autoscaler has been asked")
    return Wait(
        Reason.NODES_REQUESTED,
        (
            f"waiting for new nodes for {pods - placed} of the {pods} pods of ",
            named("gang", gang),
            f": {state}",
        ),
        due=waiting.ends,
        reservation=ReservationState.READY,
        gang=gang,
        advice="it starts whole once they have come",
    )
