"""A cheap test for the commonest wait in a full cluster, so that it needs no full bid."""

from quotagate.engine.fleet import footprint
from quotagate.engine.holds import Phase
from quotagate.engine.queues import Line
from quotagate.engine.shares import runtime
from quotagate.engine.state import State


def must_wait_to_borrow(state: State, line: Line) -> bool:
    """Whether its pods are surely beyond their share, with no room to borrow and no claim."""
    entry, quota = line.entries[0], line.quota
    outranks_its_own = min(quota.priorities, default=entry.pod.priority) < entry.pod.priority
    if line.together or line.under_way or outranks_its_own or not state.policy.enforce_runtime:
        return False
    if any(hold.phase is not Phase.GATHERING for hold in state.holds.yielding):
        return False
    is_beyond = is_full = False
    within = []
    for resource, amount in entry.amounts.items():
        account = quota.accounts.get(resource)
        if account is None or not amount:
            continue
        if account.staying + amount > runtime(account):
            is_beyond = True
            is_full = is_full or any(
                level.staying - level.lapsed + amount > level.limit for level in account.path()
            )
        elif any(level.later + amount > level.limit for level in account.path()):
            return False
        else:
            within.append(resource)
    return is_beyond and (is_full or _has_no_node(state, line, within))


def _has_no_node(state: State, line: Line, within_share: list[str]) -> bool:
    pod, policy = line.entries[0].pod, state.policy
    return (
        policy.check_nodes
        and not policy.capacity
        and state.fleet.find(pod.placement, footprint(pod.requests), {}, at_once=True) is None
        and not any(map(state.tree.is_overdrawn, within_share))
    )
