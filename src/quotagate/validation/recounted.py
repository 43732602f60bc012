"""The quotas whose `used` is not what a release that did not count parts of cards has written."""

from collections.abc import Iterator

from quotagate.common.quantities import to_amounts
from quotagate.engine.model.amounts import format_amount, is_device
from quotagate.state.cluster import ClusterState


def recounted(state: ClusterState) -> Iterator[str]:
    engine = state.engine
    with_parts = {
        engine.quota_of(pod.uid)
        for pod in engine.pods()
        if pod.node and (pod.without_parts or any(claim.uses for claim in pod.shared_claims))
    }
    for quota in filter(None, map(state.quotas.get, sorted(with_parts))):
        written = to_amounts(quota.used)
        for resource, used in engine.used(quota.name).items():
            if is_device(resource) and used != (before := written.get(resource, 0)):
                most = quota.spec.max.get(resource, used)
                old, new = (format_amount(resource, each) for each in (before, used))
                above = f", above its max of {format_amount(resource, most)}" * (used > most)
                yield (
                    f"quota {quota.name}: with parts of cards counted, its use of {resource} goes "
                    f"from {old} to {new}{above}"
                )
