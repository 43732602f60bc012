"""Checking QuotaPolicies against a tree."""

from collections.abc import Iterator

from quotagate.api.policies.checks import conflicts, overlaps
from quotagate.api.quotas.index import QuotaIndex
from quotagate.engine.model.objects import QuotaSpec
from quotagate.planning.snapshot import Snapshot
from quotagate.state.files.quota_review import Finding


def policy_findings(
    change: Snapshot, stored: Snapshot, quotas: QuotaIndex, now: float
) -> Iterator[Finding]:
    """A stored policy is checked too, if the change is to its quota or to that quota's parent."""

    def find(name: str) -> QuotaSpec | None:
        quota = quotas.get(name)
        return quota.spec if quota else None

    changed = {source.name for source in change.quotas}
    for key, (origin, policy, *_) in (stored.policies | change.policies).items():
        spec = find(policy.name)
        if key in change.policies:
            yield from (Finding(each, origin) for each in overlaps(policy, now))
        if key in change.policies or (spec and changed & {spec.name, spec.parent}):
            yield from (Finding(each, origin) for each in conflicts(policy, find))
