"""Warns the author of a quota that would leave pods with no limit, as `validate` does."""

from collections.abc import Iterator

from quotagate.api.quotas.quota import Problem, Quota
from quotagate.engine.model.objects import DEFAULT_QUOTA
from quotagate.service.informers.live_state import LiveState
from quotagate.validation.missing_limits import (
    Supply,
    new_resources,
    unbound_namesakes,
    unknown_resources,
)


def missing_limits_of(quota: Quota, old: Quota | None, state: LiveState) -> Iterator[Problem]:
    """None is refused, since nodes and namespaces may come after their quota."""
    if not state.current:
        return
    engine, changed = state.engine, [(quota, old, None)]

    def has_pods(namespace: str) -> bool:
        return any(pod.namespace == namespace for pod in engine.pods(DEFAULT_QUOTA))

    if engine.policy.bind_namespaces:
        unbound = unbound_namesakes(changed, state.quotas.index, has_pods)
        yield from (each.problem for each in unbound)
    # Most quotas name only what their tree has, and then no node need be looked at.
    capacity = engine.capacity(quota.spec.tree)
    if any(name not in capacity for name in new_resources(quota, old)):
        supply = Supply(state, capacity)
        yield from (each.problem for each in unknown_resources(changed, supply))
