"""One trace, replayed in each of the ways that are to be compared."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.common.processes import Progress, side_by_side
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.objects import RESERVED_QUOTAS, QuotaSpec
from quotagate.engine.model.policy import Policy
from quotagate.files.documents import Warn
from quotagate.simulation.study.fixed import fixed_at_min, fixed_at_share
from quotagate.simulation.study.hardware import ONE_POOL, Hardware
from quotagate.simulation.study.measures import Result, measure
from quotagate.simulation.study.policies import NO_POLICIES, Policies
from quotagate.simulation.study.replay import Scenario, replay
from quotagate.simulation.study.search import Least, Unmet, WaitTarget, least_capacity
from quotagate.simulation.trace.rows import Trace

ELASTIC, FIXED, PROPOSED = "elastic", "fixed", "proposed"


class Regime(NamedTuple):
    """A way to share any capacity."""

    meaning: str
    quotas: Sequence[QuotaSpec]
    adapt: Callable[[Scenario], Scenario] = lambda scenario: scenario
    policies: Policies = NO_POLICIES

    def at(self, policy: Policy, capacity: Amounts, hardware: Hardware = ONE_POOL) -> Scenario:
        policy = policy._replace(capacity=capacity)
        return self.adapt(Scenario(self.quotas, policy, hardware, self.policies))


def regimes(
    quotas: Sequence[QuotaSpec],
    fixed: str,
    proposed: Sequence[QuotaSpec] | None = None,
    policies: Policies | None = None,
) -> dict[str, Regime]:
    """With `policies`, which may be empty if only a half-life is set, one regime goes without."""
    meaning = "Idle room is lent, and taken back by eviction."
    found = {ELASTIC: Regime(meaning, quotas, policies=policies or NO_POLICIES)}
    if fixed == "share":
        meaning = (
            "Nothing is lent. Each quota owns the runtime that it would have if all asked for "
            "their max: its min, and its weight's part of the rest."
        )
        found[FIXED] = Regime(meaning, quotas, fixed_at_share)
    elif fixed == "min":
        found[FIXED] = Regime("Nothing is lent. Each quota owns its min.", quotas, fixed_at_min)
    if proposed is not None:
        meaning = "Elastic, with the proposed mins and maxes."
        found[PROPOSED] = found[ELASTIC]._replace(meaning=meaning, quotas=proposed)
    if policies is not None:
        meaning = "Elastic, with no QuotaPolicy and no fairness over time."
        found["no-policies"] = Regime(meaning, quotas, Scenario.without_policies)
    return found


@dataclass
class Study:
    trace: Trace
    # With a capacity for each of the trace's resources.
    policy: Policy
    regimes: Mapping[str, Regime]
    hardware: Hardware = ONE_POOL
    # The quotas as they were given, if any were, and as they are proposed.
    proposal: tuple[Sequence[QuotaSpec], Sequence[QuotaSpec]] | None = None
    results: dict[str, Result] = field(default_factory=dict)
    target: WaitTarget | None = None
    # The resources that the search for the least capacity scales.
    varied: Collection[str] = ()
    least: dict[str, Least | Unmet] = field(default_factory=dict)

    @property
    def choices(self) -> list[str]:
        """The regimes that the user could move to."""
        return [name for name in (ELASTIC, PROPOSED) if name in self.regimes]

    def owned(self) -> dict[str, Amounts]:
        """What each fixed quota owns. Empty with no comparison."""
        if FIXED not in self.regimes:
            return {}
        scenario = self.regimes[FIXED].at(self.policy, self.policy.capacity, self.hardware)
        return {spec.name: spec.max for spec in scenario.quotas if spec.name not in RESERVED_QUOTAS}

    def run(self, start_task: Callable[[str], Progress], warn: Warn) -> None:
        jobs = [partial(self._replay, regime) for regime in self.regimes.values()]
        shown = [start_task(f"Replaying {name}") for name in self.regimes]
        for name, (result, stuck) in zip(self.regimes, side_by_side(jobs, shown), strict=True):
            self.results[name] = result
            if stuck:
                warn(f"{name}: {stuck}")

    def _replay(self, regime: Regime, progress: Progress) -> tuple[Result, str | None]:
        capacity = self.policy.capacity
        played = replay(self.trace, regime.at(self.policy, capacity, self.hardware), progress)
        stuck = (
            f"{len(played.waiting)} of the pods can never start; "
            f"the first is {row.name}, on line {row.line}: {why}"
            for row, why in played.why_stuck()
        )
        return measure(played, capacity, regime.quotas), next(stuck, None)

    def search(
        self, target: WaitTarget, varied: Collection[str], start_task: Callable[[str], Progress]
    ) -> None:
        trace, base = self.trace, self.policy.capacity
        jobs = [
            partial(least_capacity, trace, partial(regime.at, self.policy), base, varied, target)
            for regime in self.regimes.values()
        ]
        shown = [start_task(f"Sizing {name}") for name in self.regimes]
        self.target, self.varied = target, varied
        self.least = dict(zip(self.regimes, side_by_side(jobs, shown), strict=True))


def check_quotas(trace: Trace, scenario: Scenario) -> None:
    """Raises InputError for the first row whose quota can take no pod."""
    engine, checked = scenario.state().engine, set()
    for row in trace.rows:
        if row.quota not in checked and (
            refusal := engine.membership(row.quota, row.quota).refusal
        ):
            problem = refusal.clause
            if row.quota not in engine.quotas:
                hint = did_you_mean(row.quota, engine.quotas)
                problem = f"no quota is named {quoted(row.quota)}{hint}"
            raise InputError(f"line {row.line}: {problem}")
        checked.add(row.quota)
