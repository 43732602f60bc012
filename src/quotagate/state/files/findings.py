"""The problems that a change brings about between pools, flavors, policies and quotas."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

from quotagate.api.flavors.checks import flavor_overlaps, flavor_problems
from quotagate.api.policies import checks
from quotagate.api.pools import profile
from quotagate.api.quotas.quota import Problem
from quotagate.state.cluster import ClusterState


class Finding(NamedTuple):
    problem: Problem
    # The file, unless the change is a deletion.
    origin: str | None
    # What puts it right, quoted for the shell. Any one will do.
    fixes: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        return f"{self.origin}: {self.problem.message}" if self.origin else self.problem.message

    @property
    def data(self) -> dict[str, object]:
        rule, quota = self.problem.rule, self.problem.quota
        fixes = {"fixes": self.fixes} if self.fixes else {}
        return {"rule": rule, "quota": quota, "message": self.message, **fixes}


class Before:
    """What is wrong with a state already. That is not the doing of a change to it."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._flavors = dict(state.flavors.by_name)
        self._pool_overlaps = self._pools_now().keys()
        self._flavor_overlaps = self._flavors_now().keys()

    def pool_findings(self) -> Iterator[Finding]:
        for pair, overlap in self._pools_now().items():
            if pair not in self._pool_overlaps:
                problem = Problem("pools-overlap", overlap.second.quota_name, str(overlap))
                yield Finding(problem, None)

    def flavor_findings(self, quotas: Mapping[str, str]) -> Iterator[Finding]:
        """`quotas` are those that were changed, each with its file."""
        for pair, overlap in self._flavors_now().items():
            if pair not in self._flavor_overlaps:
                yield Finding(Problem("flavors-overlap", "", overlap), None)
        index, flavors = self._state.quotas.index, self._state.flavors.by_name
        for quota in index if flavors != self._flavors else filter(None, map(index.get, quotas)):
            family = quota.spec, index.spec_of(quota.spec.parent or "")
            old = [] if quota.name in quotas else flavor_problems(*family, self._flavors)
            for problem in flavor_problems(*family, flavors):
                if problem not in old:
                    yield Finding(problem, quotas.get(quota.name))

    def _pools_now(self) -> dict[Hashable, profile.Overlap]:
        found = profile.overlaps(self._state.profiles.profiles(), self._state.engine.nodes)
        return {(each.first.key, each.second.key): each for each in found}

    def _flavors_now(self) -> dict[Hashable, str]:
        found = flavor_overlaps(self._state.flavors.by_name.values(), self._state.engine.nodes)
        return {each[:2]: str(each) for each in found}


def policy_findings(
    state: ClusterState, policies: Mapping[str, str], quotas: Collection[str]
) -> Iterator[Finding]:
    """For the changed policies, each with its file, and those of changed quotas or parents."""

    find = state.quotas.index.spec_of
    for policy in state.policies.policies():
        spec, origin = find(policy.name), policies.get(policy.key)
        if origin:
            yield from (
                Finding(each, origin) for each in checks.overlaps(policy, state.policy_time())
            )
        if origin or (spec and (spec.name in quotas or spec.parent in quotas)):
            found = checks.conflicts(
                policy,
                find,
                state.policies.windows_of,
                state.policy_time(),
                state.engine.flavors.values(),
            )
            yield from (Finding(each, origin) for each in found)
