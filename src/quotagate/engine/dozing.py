"""Queues of borrowers in a full cluster, which get a glance after each change and no more."""

from quotagate.engine.cover import Pausable
from quotagate.engine.gathering import has_place_for_wide_hold
from quotagate.engine.glance import Glance, Outlook, is_plain_borrower
from quotagate.engine.state import State
from quotagate.engine.tree import Quota

_DOZERS_AT_ONCE = 256


def doze_if_hopeless(state: State, quota: Quota) -> None:
    lines = state.queues.lines.get(quota, {}).values()
    if (
        state.policy.enforce_runtime
        and all(line.waits_for_anything and is_plain_borrower(line, state.now) for line in lines)
        and Glance(state).outlook(quota) is Outlook.NOTHING
    ):
        state.queues.dozing[quota] = None
        for line in lines:
            if line.search_after > state.now:
                state.queues.timers.no_later_than(quota, line.search_after)


def look_in_on_dozers(state: State) -> Pausable[list[Quota]]:
    """Wake those that need it. Returns those that only might get a loan, which doze on."""
    queues = state.queues
    dozers = list(queues.dozing) if queues.dozers_need_a_look else []
    queues.dozers_need_a_look = False
    hopeful = []
    for first in range(0, len(dozers), _DOZERS_AT_ONCE):
        glance = Glance(state)
        has_place = has_place_for_wide_hold(state) and state.policy.lends_leftovers
        for quota in dozers[first : first + _DOZERS_AT_ONCE]:
            outlook, hold = glance.outlook(quota), state.holds.gathering.get(quota)
            if outlook is Outlook.ANYTHING or (has_place and hold and hold.local):
                queues.woken[quota] = None
            elif outlook is Outlook.LOAN:
                hopeful.append(quota)
        yield
    return hopeful


def rouse(state: State, quota: Quota) -> bool:
    """Wake a hopeful dozer at its turn, unless those before it have taken the room."""
    if quota not in state.queues.dozing or Glance(state).outlook(quota) is Outlook.NOTHING:
        return False
    del state.queues.dozing[quota]
    return True
