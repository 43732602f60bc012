"""Warns the author of a quota that would leave pods with no limit, as `validate` does."""

from collections.abc import Iterator

from quotagate.api.quotas.quota import Problem, Quota
from quotagate.engine.model.objects import DEFAULT_QUOTA
from quotagate.planning.snapshot import Snapshot
from quotagate.service.informers.live_state import ClusterView
from quotagate.validation import missing_limits


def lapses_of(quota: Quota, old: Quota | None, view: ClusterView) -> Iterator[Problem]:
    """None is refused, since nodes and namespaces may come after their quota."""
    if not view.current:
        return
    engine, changed = view.books.engine, [(quota, old, None)]

    def has_pods(namespace: str) -> bool:
        return any(pod.namespace == namespace for pod in engine.pods(DEFAULT_QUOTA))

    if engine.policy.bind_namespaces:
        unbound = missing_limits.unbound_namesakes(changed, view.quotas.index, has_pods)
        yield from (each.problem for each in unbound)
    # Most quotas name only what their tree has, and then no node need be looked at.
    capacity = engine.capacity(quota.spec.tree)
    if any(name not in capacity for name in missing_limits.new_resources(quota, old)):
        flavors = list(engine.flavors.values())
        cluster = Snapshot(nodes=engine.nodes, flavors=flavors, related=view.reader.related)
        unknown = missing_limits.unknown_resources(
            changed, missing_limits.Supply([cluster], capacity)
        )
        yield from (each.problem for each in unknown)
