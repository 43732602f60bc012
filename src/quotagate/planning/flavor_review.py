"""The problems with flavors that a change brings about."""

from collections.abc import Iterator

from quotagate.api.flavors.checks import flavor_overlaps, flavor_problems
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Problem
from quotagate.planning.snapshot import Snapshot
from quotagate.state.files.quota_review import Finding


def flavor_findings(change: Snapshot, stored: Snapshot, quotas: QuotaIndex) -> Iterator[Finding]:
    """`quotas` are those after the change."""
    before = {each.name: each for each in stored.flavors}
    flavors = before | {each.name: each for each in change.flavors}
    nodes = {node.name: node for node in (*stored.nodes, *change.nodes)}
    known = {each[:2] for each in flavor_overlaps(stored.flavors, stored.nodes)}
    for overlap in flavor_overlaps(flavors.values(), list(nodes.values())):
        if overlap[:2] not in known:
            yield Finding(Problem("flavors-overlap", "", str(overlap)), None)
    origins = {source.name: source.origin for source in change.quotas}
    for quota in quotas if change.flavors else filter(None, map(quotas.get, origins)):
        parent = quotas.get(quota.spec.parent or "")
        family = quota.spec, parent.spec if parent else None
        old = [] if quota.name in origins else flavor_problems(*family, before)
        for problem in flavor_problems(*family, flavors):
            if problem not in old:
                yield Finding(problem, origins.get(quota.name))
