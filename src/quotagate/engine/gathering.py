"""Against starvation: room is held for a pod that smaller ones have been passing for too long."""

from quotagate.engine.bid import Bid
from quotagate.engine.holds import Hold, Phase
from quotagate.engine.levels import broken_mins
from quotagate.engine.queues import Line
from quotagate.engine.seating import emptiest_seating
from quotagate.engine.shares import runtime
from quotagate.engine.state import State

# Holds of this kind that bind other quotas. More would only stand in each other's way.
_MOST_WIDE = 8
_SHORTEST_IN_HOLD_AFTERS = 4
_LONGEST = 24 * 3600


def consider_gathering(bid: Bid, line: Line) -> None:
    """Called for a line that cannot start and has no claim."""
    state = bid.state
    hold = state.holds.gathering.get(line.quota)
    if hold is not None and hold.unit[0].order < bid.unit[0].order:
        return
    begins = max(line.stalled_since + state.policy.hold_after, line.rests_until)
    if begins > state.now:
        state.queues.timers.no_later_than(line.quota, begins)
        return
    renewed = hold if hold is not None and hold is bid.hold else None
    if not _could_gather(bid):
        if renewed:
            state.end_hold(renewed)
        return
    local = any(map(bid.is_own, bid.limits())) or not bid.may_have_room
    if renewed and not (renewed.local and not local and has_place_for_wide_hold(state)):
        return
    if not bid.could_ever_start():
        return
    if hold is not None:
        state.end_hold(hold)
    local = local or not has_place_for_wide_hold(state)
    seating = None if local or not state.policy.check_nodes else emptiest_seating(state, bid.unit)
    ends = renewed.due if renewed else state.now + _length(state, line)
    nowhere = (None,) * len(bid.unit)
    state.open_hold(
        Hold(bid.unit, seating or nowhere, Phase.GATHERING, local=local, due=ends), ends
    )


def give_up_gathering(state: State, hold: Hold) -> None:
    """The room did not come together. Let the others pass for as long as they were held up."""
    if line := state.queues.line_of.get(hold.unit[0]):
        line.rests_until = state.now + _length(state, line) / 2
    state.end_hold(hold)


def _length(state: State, line: Line) -> float:
    """As long as it has waited, so that in the end a hold outlasts any pod that passed it."""
    shortest = _SHORTEST_IN_HOLD_AFTERS * state.policy.hold_after
    return max(min(state.now - line.stalled_since, _LONGEST), shortest, 60)


def _could_gather(bid: Bid) -> bool:
    if bid.released or bid.outsized() or broken_mins(bid.pinned):
        return False
    if any(entry.pod.blocked_elsewhere for entry in bid.unit):
        return False
    return bid.may_have_room or all(need <= runtime(a) for a, need in bid.needs.items())


def has_place_for_wide_hold(state: State) -> bool:
    return sum(hold.phase is Phase.GATHERING for hold in state.holds.yielding) < _MOST_WIDE
