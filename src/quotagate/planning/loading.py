"""Putting a snapshot into an engine."""

from collections.abc import Iterable

from quotagate.engine.engine import Engine
from quotagate.engine.model.objects import Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy
from quotagate.planning.snapshot import Snapshot


def load_engine(
    snapshot: Snapshot, quotas: Iterable[QuotaSpec], policy: Policy, now: float
) -> Engine:
    """An engine that knows every fact and has decided nothing. `Review.index` has the quotas."""
    policy = snapshot.related.catalog.names.policy(policy)
    engine = Engine(policy if snapshot.nodes else policy._replace(check_nodes=False))
    for node in snapshot.nodes:
        engine.set_node(node)
    for flavor in snapshot.flavors:
        engine.set_flavor(flavor)
    for spec in quotas:
        engine.set_quota(spec)
    for key, gang in snapshot.pod_groups.items():
        engine.set_pod_group(key, gang)
    for budget in snapshot.budgets:
        engine.set_disruption_budget(budget)
    for pod in snapshot.pods:
        engine.set_pod(_in_its_pool(pod, snapshot, engine), now)
    return engine


def _in_its_pool(pod: Pod, snapshot: Snapshot, engine: Engine) -> Pod:
    """The webhook confines the pods of a pool's quotas to the pool's nodes."""
    if pod.stage is not Stage.GATED or not snapshot.profiles:
        return pod
    spec = engine.quotas.get(engine.membership(pod.namespace, pod.quota).quota)
    for profile in snapshot.profiles:
        if spec and spec.tree == profile.tree:
            selector = pod.placement.node_selector + profile.selector
            return pod._replace(placement=pod.placement._replace(node_selector=selector))
    return pod
