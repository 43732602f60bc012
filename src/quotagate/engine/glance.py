"""A cheap test for the commonest wait in a full cluster, so that it needs no full bid."""

from quotagate.engine.accounts import Account
from quotagate.engine.fleet import footprint
from quotagate.engine.holds import Phase
from quotagate.engine.levels import ByAccount
from quotagate.engine.queues import Line
from quotagate.engine.shares import runtime
from quotagate.engine.state import State


class Glance:
    """Valid until the books change."""

    def __init__(self, state: State) -> None:
        state.tree.settle()
        self._state = state
        claims = [hold for hold in state.holds.yielding if hold.phase is not Phase.GATHERING]
        self._held = state.holds.sums(claims)[0]

    def must_wait_to_borrow(self, line: Line) -> bool:
        """Whether its pods are surely beyond their share, with no room to borrow and no claim."""
        entry, accounts = line.entries[0], line.quota.accounts
        beyond, within = {}, []
        for resource, amount in entry.amounts.items():
            account = accounts.get(resource)
            if account is None or not amount:
                continue
            if account.staying + amount > runtime(account):
                beyond[account] = amount
            elif self._may_be_full(account, amount):
                return False
            else:
                within.append(resource)
        if _is_surely_full(beyond, {}):
            return True
        holds = self._state.holds
        held = holds.sums(holds.binding_a_borrower((line.quota,), holds.of.get(entry)))[0]
        return bool(beyond) and (_is_surely_full(beyond, held) or self._has_no_node(line, within))

    def _may_be_full(self, level: Account | None, amount: int) -> bool:
        while level is not None:
            if level.later + self._held.get(level, 0) + amount > level.limit:
                return True
            level = level.parent
        return False

    def _has_no_node(self, line: Line, within_share: list[str]) -> bool:
        state, pod = self._state, line.entries[0].pod
        return (
            state.policy.check_nodes
            and not state.policy.capacity
            and state.fleet.find(pod.placement, footprint(pod.requests), {}, at_once=True) is None
            and not any(map(state.tree.is_overdrawn, within_share))
        )


def is_plain_borrower(line: Line) -> bool:
    """Whether nothing but room to borrow, or a larger share, could help its pods."""
    priority = line.entries[0].pod.priority
    outranks_its_own = min(line.quota.priorities, default=priority) < priority
    return not (line.together or line.under_way or line.obstacle or outranks_its_own)


def _is_surely_full(needs: ByAccount, held: ByAccount) -> bool:
    for account, amount in needs.items():
        level: Account | None = account
        while level is not None:
            if level.staying - level.lapsed + held.get(level, 0) + amount > level.limit:
                return True
            level = level.parent
    return False
