"""A cheap test for the commonest wait in a full cluster, so that it needs no full bid."""

from enum import IntEnum

from quotagate.engine.accounts import Account
from quotagate.engine.fleet import footprint
from quotagate.engine.holds import Phase
from quotagate.engine.levels import ByAccount
from quotagate.engine.queues import Line
from quotagate.engine.shares import runtime
from quotagate.engine.state import State
from quotagate.engine.tree import Quota


class Outlook(IntEnum):
    """The best that could be in store for a queue."""

    # Its pods are beyond their share, with no claim and no room to borrow.
    NOTHING = 0
    LOAN = 1
    ANYTHING = 2


class Glance:
    """Valid until the books change."""

    def __init__(self, state: State) -> None:
        state.tree.settle()
        self._state = state
        claims = [hold for hold in state.holds.yielding if hold.phase is not Phase.GATHERING]
        self._held = state.holds.sums(claims)[0]

    def outlook(self, quota: Quota) -> Outlook:
        lines = self._state.queues.lines.get(quota)
        return max(map(self._of_line, lines.values())) if lines else Outlook.ANYTHING

    def _of_line(self, line: Line) -> Outlook:
        state, entry, accounts = self._state, line.entries[0], line.quota.accounts
        may_search = line.search_after <= state.now
        beyond, claimable = {}, []
        for resource, amount in entry.amounts.items():
            account = accounts.get(resource)
            if account is None or not amount:
                continue
            if account.staying + amount > runtime(account):
                beyond[account] = amount
            elif may_search:
                if self._may_be_full(account, amount):
                    return Outlook.ANYTHING
                claimable.append(resource)
        if not beyond:
            return Outlook.ANYTHING
        if _is_surely_full(beyond, {}):
            return Outlook.NOTHING
        holds = state.holds
        held = holds.sums(holds.binding_a_borrower((line.quota,), holds.of.get(entry)))[0]
        if _is_surely_full(beyond, held):
            return Outlook.NOTHING
        if state.policy.check_nodes and any(map(state.tree.is_overdrawn, claimable)):
            return Outlook.ANYTHING
        return Outlook.NOTHING if self._has_no_node(line) else Outlook.LOAN

    def _may_be_full(self, level: Account | None, amount: int) -> bool:
        while level is not None:
            if level.later + self._held.get(level, 0) + amount > level.limit:
                return True
            level = level.parent
        return False

    def _has_no_node(self, line: Line) -> bool:
        state, pod = self._state, line.entries[0].pod
        return (
            state.policy.check_nodes
            and not state.policy.capacity
            and state.fleet.find(pod.placement, footprint(pod.requests), {}, at_once=True) is None
        )


def is_plain_borrower(line: Line, now: float) -> bool:
    """Whether nothing but room to borrow, a larger share or time could help its pods."""
    priority = line.entries[0].pod.priority
    outranks_its_own = min(line.quota.priorities, default=priority) < priority
    is_obstructed = line.obstacle and line.search_after <= now
    return not (line.together or line.under_way or is_obstructed or outranks_its_own)


def _is_surely_full(needs: ByAccount, held: ByAccount) -> bool:
    for account, amount in needs.items():
        level: Account | None = account
        while level is not None:
            if level.staying - level.lapsed + held.get(level, 0) + amount > level.limit:
                return True
            level = level.parent
    return False
