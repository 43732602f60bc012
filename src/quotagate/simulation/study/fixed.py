"""The fixed quotas that elastic ones are compared with."""

from collections.abc import Callable

from quotagate.engine.model.objects import RESERVED_QUOTAS, Pod, QuotaSpec
from quotagate.simulation.study.replay import Scenario


def fixed_at_share(elastic: Scenario) -> Scenario:
    """Each quota owns the runtime that it would have if every quota asked for its max."""
    engine = elastic.state().engine
    for spec in elastic.quotas:
        if not spec.is_parent and spec.name not in RESERVED_QUOTAS:
            engine.set_pod(Pod(spec.name, "", spec.name, spec.max, spec.max, quota=spec.name), 0)

    def at_share(spec: QuotaSpec) -> QuotaSpec:
        share = engine.figures(spec.name).runtime
        return spec._replace(min=share, max=share)

    return _never_lending(elastic, at_share)


def fixed_at_min(elastic: Scenario) -> Scenario:
    """Each quota owns its min."""

    def at_min(spec: QuotaSpec) -> QuotaSpec:
        return spec._replace(max={r: spec.min.get(r, 0) for r in {*spec.max, *spec.min}})

    return _never_lending(elastic, at_min)


def _never_lending(elastic: Scenario, fix: Callable[[QuotaSpec], QuotaSpec]) -> Scenario:
    quotas = [fix(spec) for spec in elastic.quotas if spec.name not in RESERVED_QUOTAS]
    reserved = [spec for spec in elastic.quotas if spec.name in RESERVED_QUOTAS]
    plain = elastic.without_policies()
    return plain._replace(
        quotas=[*quotas, *reserved], policy=plain.policy._replace(enforce_runtime=False)
    )
