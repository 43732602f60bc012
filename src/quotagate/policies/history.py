"""Past usage, boiled down to what budgets and fairness need."""

import math
from collections.abc import Iterable, Mapping
from typing import get_args

from quotagate.common.steps import Steps
from quotagate.engine.model.amounts import NOTHING, Amount, Amounts, add_to
from quotagate.engine.model.objects import QuotaSpec
from quotagate.policies.budgets import period_at
from quotagate.policies.fairness import step_of, weight_percents
from quotagate.policies.families import families_of
from quotagate.policies.model import Percents, Period, QuotaPolicy, Span, Spent, Usage

_PERIODS: tuple[Period, ...] = get_args(Period)
# Older borrowing counts for less than 2%.
HALF_LIVES_KEPT = 6


class History:
    def __init__(
        self, half_life: float | None, now: float, weights: Mapping[str, Percents] | None = None
    ) -> None:
        """`weights` are those in force, if any. They stay until the next step."""
        self._half_life = half_life
        self._used: dict[Span, dict[str, dict[str, Amount]]] = {}
        # The mean borrowing of each quota, and the time that it is for.
        self._borrowed: dict[str, tuple[float, dict[str, float]]] = {}
        self._weights = weights if weights and half_life else {}
        self._step = step_of(now, half_life) if weights and half_life else None

    def add(self, quota: str, span: Span, used: Amounts, borrowed: Amounts) -> None:
        """Amounts times seconds, of the quota's subtree. The span lies within one UTC day."""
        for period in _PERIODS:
            by_quota = self._used.setdefault(period_at(period, span.start), {})
            add_to(by_quota.setdefault(quota, {}), used)
        if self._half_life and span.end > span.start and any(borrowed.values()):
            at = max(span.end, self._borrowed.get(quota, (0, {}))[0])
            means = self._borrowing(quota, at)
            part = self._decay(at - span.end) - self._decay(at - span.start)
            for name, figure in borrowed.items():
                means[name] = means.get(name, 0) + part * figure / (span.end - span.start)
            self._borrowed[quota] = at, means

    def usage(
        self, now: float, quotas: Iterable[QuotaSpec], policies: Iterable[QuotaPolicy]
    ) -> Steps[Usage]:
        """The caller may pause wherever it yields."""
        self._used = {period: used for period, used in self._used.items() if period.end > now}
        spent = {}
        for policy in policies:
            if policy.budget:
                period = period_at(policy.budget.period, now)
                used = self._used.get(period, {}).get(policy.name, NOTHING)
                spent[policy.name] = Spent(
                    period, {r: used.get(r, 0) for r in policy.budget.limits}
                )
            yield
        if self._half_life and self._step != (step := step_of(now, self._half_life)):
            borrowing = {}
            for name in list(self._borrowed):
                borrowing[name] = self._borrowing(name, now)
                yield
            families = yield from families_of(quotas)
            self._weights = yield from weight_percents(families, borrowing, self._weights)
            self._step = step
        return Usage(spent, self._weights)

    def _borrowing(self, quota: str, now: float) -> dict[str, float]:
        at, means = self._borrowed.get(quota, (now, {}))
        left = self._decay(max(now - at, 0))
        return {name: mean * left for name, mean in means.items()}

    def _decay(self, age: float) -> float:
        return math.exp2(-age / (self._half_life or math.inf))
