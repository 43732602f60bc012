"""Keeps an engine's terms current where time is simulated, and there are no usage records."""

import math
from collections.abc import Iterator, Sequence

from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amount, add_to
from quotagate.engine.model.objects import Pod
from quotagate.policies.budgets import DAY
from quotagate.policies.charges import with_flavors
from quotagate.policies.fairness import step_length, step_of
from quotagate.policies.families import ancestry
from quotagate.policies.history import History
from quotagate.policies.model import QuotaPolicy, Span
from quotagate.policies.rulings import Facts, Rulings, enforce, rule

# As often as `serve` saves its usage records by default.
_BUDGET_SECONDS = 60


class Timekeeper:
    """Tell it of each pod that starts or ends, and call `advance` no later than `due`."""

    def __init__(
        self, engine: Engine, policies: Sequence[QuotaPolicy], now: float, origin: float = 0
    ) -> None:
        """`origin` is the date that the caller's time 0 stands for."""
        self._origin = origin
        self.rulings: Rulings = {}
        self._engine = engine
        self._policies = policies
        self._half_life = engine.policy.usage_half_life
        self._history = History(self._half_life, now + origin)
        self._budgeted = {policy.name for policy in policies if policy.budget}
        self._counts = bool(self._budgeted or self._half_life)
        # By quota: what its subtree holds, and since when.
        self._held: dict[str, tuple[dict[str, Amount], float]] = {}
        self.due = now if policies or self._half_life else math.inf
        self.advance(now)

    def count(self, pod: Pod, times: int, now: float) -> None:
        """`times` is 1 when a pod starts, and -1 just before the engine hears that it has ended."""
        if not self._counts:
            return
        engine = self._engine
        charge = with_flavors(engine, pod.charge, engine.flavors_of(pod.uid))
        for name in (each.name for each in ancestry(engine.quota_of(pod.uid), engine.quotas.get)):
            add_to(self._accrue(name, now + self._origin), charge, times)
            if name in self._budgeted:
                self.due = min(self.due, now + _BUDGET_SECONDS)

    def advance(self, now: float) -> None:
        if now < self.due:
            return
        # Rounded, or a sum of floats could fall just short of the moment that was due.
        self.due = self._step(round(now + self._origin, 3)) - self._origin

    def _step(self, now: float) -> float:
        for name in self._held:
            self._accrue(name, now)
        facts = Facts.of(self._engine)
        usage = at_once(self._history.usage(now, facts.quotas.values(), self._policies))
        before, self.rulings = self.rulings, at_once(rule(now, facts, self._policies, usage))
        at_once(enforce(self._engine, self.rulings, before, self._origin))
        return min(self._moments(now), default=math.inf)

    def _moments(self, now: float) -> Iterator[float]:
        yield from (ruling.until for ruling in self.rulings.values())
        if self._half_life:
            yield (step_of(now, self._half_life) + 1) * step_length(self._half_life)
        if any(any(self._held[name][0].values()) for name in self._budgeted & self._held.keys()):
            yield now + _BUDGET_SECONDS

    def _accrue(self, name: str, now: float) -> dict[str, Amount]:
        held, start = self._held.get(name, ({}, now))
        minimum = {**self._engine.quotas[name].min, **self._engine.terms(name).min}
        while start < now and any(held.values()):
            span = Span(start, min(now, (start // DAY + 1) * DAY))
            seconds = int(span.end) - int(span.start)
            used = {r: n * seconds for r, n in held.items()}
            borrowed = {r: max(n - minimum.get(r, 0), 0) * seconds for r, n in held.items()}
            self._history.add(name, span, used, borrowed)
            start = span.end
        self._held[name] = held, now
        return held
