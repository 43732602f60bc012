"""The QuotaPolicies of a snapshot."""

from collections.abc import Mapping
from typing import NamedTuple

from quotagate.api.objects import Json
from quotagate.api.policies.policy import read_policy
from quotagate.api.policies.status import read_percents, read_spent
from quotagate.api.quotas.index import QuotaIndex
from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.policy import Policy
from quotagate.files.sources import Source
from quotagate.policies.model import QuotaPolicy, Spent, Usage
from quotagate.policies.rulings import Facts, Rulings, applies, rule


class GivenPolicy(NamedTuple):
    origin: str
    policy: QuotaPolicy
    # From its status, if it was saved from a cluster.
    spent: Spent | None
    # As it was written, with none of what a cluster adds.
    manifest: Json

    @classmethod
    def read(cls, source: Source, renames: Mapping[str, str]) -> "GivenPolicy":
        """Raises InputError."""
        manifest = source.with_metadata(namespace=source.namespace).manifest
        written = {key: value for key, value in manifest.items() if key != "status"}
        written["metadata"] = {"name": source.name, "namespace": source.namespace}
        spent = read_spent(manifest.get("status"))
        return cls(source.origin, read_policy(manifest, renames), spent, written)


# By `namespace/name`.
Policies = dict[str, GivenPolicy]


def applied(stored: Policies, edits: Policies) -> Policies:
    """An edit leaves the status as it is."""
    kept = {key: each.spent for key, each in stored.items()}
    return stored | {k: e._replace(spent=kept.get(k, e.spent)) for k, e in edits.items()}


def rulings_of(
    policies: Policies, quotas: QuotaIndex, engine: Engine, settings: Policy, now: float
) -> Rulings:
    """With the usage that the leader last wrote on the objects."""
    if not policies and not settings.usage_half_life:
        return {}
    facts = Facts.of(engine)._replace(settings=settings)
    spent = {
        policy.name: found
        for _, policy, found, _ in policies.values()
        if found and applies(policy, facts.quotas.get(policy.name))
    }
    lowered = quotas if settings.usage_half_life else ()
    usage = Usage(spent, {quota.name: read_percents(quota.annotations) for quota in lowered})
    return at_once(rule(now, facts, [each.policy for each in policies.values()], usage))
