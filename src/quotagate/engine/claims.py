"""A claim's life: plan, wait, look again, evict, and keep the room until its pod can start."""

from collections.abc import Generator, Iterator

from quotagate.engine.admission import Opening, opening_for, start
from quotagate.engine.amounts import add_to, format_amount
from quotagate.engine.bid import Bid
from quotagate.engine.cover import Pausable
from quotagate.engine.decisions import Action, Cause, Evict, Reason, Wait
from quotagate.engine.entry import Entry
from quotagate.engine.fleet import fits
from quotagate.engine.holds import Hold, Phase
from quotagate.engine.levels import broken_mins
from quotagate.engine.planner import Plan, Planner
from quotagate.engine.queues import Line, Unit
from quotagate.engine.rights import Rights
from quotagate.engine.state import State

MOST_CLAIMS = 256
# A pod that has just been released may yet land on another node than we expect.
_SETTLING = 2
# A plan that must wait long is made again this often, in case something sooner has turned up.
_REPLAN_EVERY = 30
# After a failed search, wait this many seconds for each pause that it took, if it took many.
_COOLING = 0.02
_SHORT_SEARCH = 32


def review_claims(state: State) -> Iterator[Action | None]:
    """Start the pods whose room is ready, and drop the claims that no longer hold."""
    state.claims_need_review = False
    for hold in list(state.holds.claims):
        state.regroup()
        if hold not in state.holds.claims:
            continue
        state.tree.settle()
        state.holds.post(hold, -1)
        bid = Bid(state, hold.unit)
        opening = _opening(bid, hold) if bid.may_have_room else None
        holds_good = opening is not None or _will_fit(bid, hold)
        state.holds.post(hold, 1)
        if opening is not None:
            yield from start(bid, opening)
        elif not holds_good:
            state.end_hold(hold)
        yield None


def _opening(bid: Bid, hold: Hold) -> Opening | None:
    opening = opening_for(bid)
    if opening is not None and hold.phase is Phase.PLANNED:
        # If it starts now its victims stay, so it must fit beside them.
        bid.state.mark_victims(hold, False)
        opening = opening_for(Bid(bid.state, hold.unit))
        bid.state.mark_victims(hold, True)
    return opening


def _will_fit(bid: Bid, hold: Hold) -> bool:
    is_full = any(gap > 0 for gap in bid.short_later().values())
    if is_full or not bid.may_have_room or broken_mins(bid.pinned):
        return False
    if None in hold.seating:
        return bid.seating(at_once=False) is not None
    fleet = bid.state.fleet
    taken = {node: dict(amounts) for node, amounts in bid.overlay.items()}
    for entry, (node, need) in zip(hold.unit, hold.seats, strict=True):
        if not fleet.allows(entry.pod.placement, node):
            return False
        if not fits(need, fleet.rooms[node].later, taken.setdefault(node, {})):
            return False
        add_to(taken[node], need)
    return True


class Claimant:
    """Makes claims for the pods of one line, during one pass."""

    def __init__(self, state: State, line: Line) -> None:
        self._state = state
        self._line = line
        self._planners: dict[Rights, Planner] = {}
        self._version = state.tree.version
        self._pauses = 0

    def claim(self, rights_in_turn: list[Rights]) -> Generator[Action | None, None, bool]:
        """Try to get room for the head of the line. Returns whether it has left the line."""
        state, line = self._state, self._line
        state.queues.await_nodes(line.quota)
        if len(state.holds.claims) >= MOST_CLAIMS:
            return False
        if line.search_after > state.now:
            state.queues.timers.no_later_than(line.quota, line.search_after)
            return False
        unit = line.unit
        since = unit[0].claiming_since
        since = state.now if since is None else since
        for rights in rights_in_turn:
            plan = yield from self._plan(unit, rights, since + state.policy.reclaim_delay)
            if not self._is_current(unit):
                state.queues.woken[line.quota] = None
                return False
            if plan is None:
                continue
            if not plan.victims and not self._is_worth_holding(unit, plan):
                break
            line.obstacle, line.search_from = None, 0
            yield from self._pursue(unit, plan, since)
            return True
        unit[0].claiming_since = None
        self._note_failure()
        return False

    def _is_current(self, unit: Unit) -> bool:
        state, line = self._state, self._line
        state.regroup()
        return state.tree.version == self._version and bool(line.entries) and line.unit == unit

    def _bid(self, unit: Unit) -> Bid:
        self._state.tree.settle()
        return Bid(self._state, unit, claiming=True)

    def _plan(self, unit: Unit, rights: Rights, due: float) -> Pausable[Plan | None]:
        state = self._state
        while self._is_current(unit):
            bid = self._bid(unit)
            if rights not in self._planners:
                due = max(due, state.now)
                self._planners[rights] = Planner(bid, rights, due, self._line.search_from)
            planner = self._planners[rights]
            was_used = planner.is_used
            draft = yield from self._while_current(unit, planner.draft(bid))
            if draft is not None and self._is_current(unit):
                fresh = self._bid(unit)
                if fresh.beyond_share <= bid.beyond_share and (
                    plan := planner.confirm(fresh, draft)
                ):
                    return plan
                # The cluster moved under the search.
                state.queues.timers.no_later_than(self._line.quota, state.now + 1)
            if not was_used:
                break
            # What it saw for an earlier pod may be out of date.
            del self._planners[rights]
        return None

    def _while_current(self, unit: Unit, search: Pausable[Plan | None]) -> Pausable[Plan | None]:
        while self._is_current(unit):
            try:
                next(search)
            except StopIteration as end:
                plan: Plan | None = end.value
                return plan
            self._pauses += 1
            yield
        return None

    def _is_worth_holding(self, unit: Unit, plan: Plan) -> bool:
        """Room that is being vacated anyway is held if the pod has the best right to it."""
        bid = self._bid(unit)
        return plan.within_share and not any(map(bid.is_own, bid.limits()))

    def _pursue(self, unit: Unit, plan: Plan, since: float) -> list[Evict]:
        state = self._state
        if gathering := state.holds.of.get(unit[0]):
            state.end_hold(gathering)
        unit[0].claiming_since = since
        victims = tuple(entry for victim in plan.victims for entry in victim.entries)
        hold = Hold(unit, plan.seating, Phase.CLEARING, firm=plan.within_share, victims=victims)
        due, delay = self._due(plan, since, len(victims))
        if victims and due > state.now:
            hold.phase, hold.due, hold.delay = Phase.PLANNED, due, delay
            replan = state.now + max(state.policy.reclaim_delay, _REPLAN_EVERY)
            state.open_hold(hold, min(due, replan))
            return []
        state.open_hold(hold, None)
        for entry in unit:
            entry.reclaims += bool(victims)
        evictions = []
        for victim in plan.victims:
            whole = victim.lot.whole_gang
            for entry in _whole_group(state, victim.entries[0]) if whole else victim.entries:
                eviction = _eviction(entry, unit[0], own=victim.lot.own)
                evictions.append(state.evict(entry, eviction, insist=whole))
        return evictions

    def _due(self, plan: Plan, since: float, evictions: int) -> tuple[float, Reason]:
        state = self._state
        entries = [entry for victim in plan.victims for entry in victim.entries]
        landed = [(e.admitted_at or 0) + _SETTLING for e in entries if e.pencil is not None]
        ready = max((victim.lot.rank.ready_at for victim in plan.victims), default=0)
        return max(
            (max([since + state.policy.reclaim_delay, *landed]), Reason.RECLAIM_PLANNED),
            (ready, Reason.MIN_RUN_TIME),
            (state.budgets.earliest(evictions, state.now), Reason.EVICTION_LIMIT),
            key=lambda pair: pair[0],
        )

    def _note_failure(self) -> None:
        state, line = self._state, self._line
        planners = self._planners.values()
        line.obstacle = next(filter(None, (_obstacle(state, p) for p in planners)), None)
        line.search_from = max((planner.resume_from for planner in planners), default=0)
        if self._pauses > _SHORT_SEARCH or line.search_from:
            line.search_after = state.now + _COOLING * (1 + self._pauses)
        if line.search_from:
            state.queues.timers.no_later_than(line.quota, line.search_after)


def _whole_group(state: State, member: Entry) -> list[Entry]:
    """Also members that joined during the search, or that another plan has chosen."""
    return [entry for gang in state.gangs.group(member.gang_key or "") for entry in gang.live()]


def _eviction(entry: Entry, owner: Entry, *, own: bool) -> Evict:
    message = f"Evicted to make room for pod {owner.pod.key}"
    if own:
        message += (
            f" of the same quota, whose priority {owner.pod.priority} is above {entry.pod.priority}"
        )
    else:
        message += f": quota {owner.quota.name} takes back what quota {entry.quota.name} borrowed"
    cause = Cause.DISPLACED if own else Cause.RECLAIMED
    return Evict(entry.pod, entry.quota.name, cause, message, owner.pod)


def _obstacle(state: State, planner: Planner) -> Wait | None:
    if planner.budget is not None:
        namespace, name = planner.budget
        return Wait(
            Reason.DISRUPTION_BUDGET,
            f"PodDisruptionBudget {namespace}/{name} allows {state.budgets.left(planner.budget)} "
            "more evictions, too few to make room",
        )
    if account := planner.standoff:
        return Wait(
            Reason.STANDOFF,
            f"it would have to borrow {account.resource} that quota {account.quota} (min "
            f"{format_amount(account.resource, account.min)}) has a right to, so each could evict "
            f"the other for ever; raise its own quota's min of {account.resource}",
        )
    return None
