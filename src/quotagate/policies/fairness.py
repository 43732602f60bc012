"""Fairness over time: past borrowing lowers a quota's weight among its siblings.

The sibling that borrowed most for its weight keeps a quarter of that weight, one that borrowed
nothing keeps it all, and the others lie between. A new weight can cause evictions, so weights
have only a few levels, and leave one only when they are well past it.
"""

import math
from collections.abc import Mapping

from quotagate.common.steps import Steps
from quotagate.engine.model.amounts import FLAVOR_PREFIX, NOTHING, Amount, Amounts, is_cpu
from quotagate.engine.model.fractions import scaled
from quotagate.engine.model.objects import QuotaSpec
from quotagate.policies.families import Families
from quotagate.policies.model import Percents

# By quota and resource: the mean amount borrowed, with older borrowing counting less.
Borrowing = Mapping[str, Mapping[str, float]]

STEPS_PER_HALF_LIFE = 8
LEVELS = (100, 84, 71, 59, 50, 42, 35, 30, 25)
# In levels. At 0.5 a weight on the edge between two would swing at every step.
_STICKINESS = 0.75
# A smaller weight would lose too much in rounding.
_LEAST_PLAIN_WEIGHT = 100


def step_of(now: float, half_life: float) -> int:
    """Weights change only when this does."""
    return math.floor(now / step_length(half_life))


def step_length(half_life: float) -> int:
    return math.ceil(half_life / STEPS_PER_HALF_LIFE)


def weight_percents(
    families: Families, borrowing: Borrowing, before: Mapping[str, Percents]
) -> Steps[dict[str, Percents]]:
    """Only those below 100."""
    found: dict[str, Percents] = {}
    for family in families.values():
        if len(family) == 1:
            continue
        heaviest: dict[str, float] = {}
        for spec in family:
            for name, borrowed in borrowing.get(spec.name, NOTHING).items():
                if weight := _weight(spec, name):
                    # So that the past fades even if nobody has borrowed since.
                    load = max(borrowed, _one_unit(name)) / weight
                    heaviest[name] = max(heaviest.get(name, 0), load)
            yield
        for spec in family:
            old, percents = before.get(spec.name, NOTHING), {}
            for name, borrowed in borrowing.get(spec.name, NOTHING).items():
                if weight := _weight(spec, name):
                    percents[name] = _level(
                        borrowed / weight / heaviest[name], int(old.get(name, 100))
                    )
            if lowered := {name: percent for name, percent in percents.items() if percent < 100}:
                found[spec.name] = lowered
            yield
    return found


def changed_weights(
    families: Families, percents: Mapping[str, Percents]
) -> Steps[dict[str, Amounts]]:
    """Weights are whole numbers, so where some are small, all siblings' are multiplied by 100."""
    found: dict[str, Amounts] = {}
    for family in families.values():
        divisors: dict[str, int] = {}
        for spec in family:
            divisors |= dict.fromkeys(percents.get(spec.name, NOTHING), 100)
            yield
        if divisors:
            for spec in family:
                for name in list(divisors):
                    if name.startswith(FLAVOR_PREFIX) and name not in spec.max:
                        # It borrows the flavor with a weight that is not its own to scale.
                        del divisors[name]
                    elif 0 < _weight(spec, name) < _LEAST_PLAIN_WEIGHT:
                        divisors[name] = 1
                yield
        if divisors:
            for spec in family:
                own = percents.get(spec.name, NOTHING)
                weights = {
                    name: scaled(_weight(spec, name), own.get(name, 100), divisor)
                    for name, divisor in divisors.items()
                    if _weight(spec, name) and (name in own or divisor == 1)
                }
                if weights:
                    found[spec.name] = weights
                yield
    return found


def _level(load: float, before: int) -> int:
    exact = load * (len(LEVELS) - 1)
    if before in LEVELS and abs(exact - LEVELS.index(before)) <= _STICKINESS:
        return before
    return LEVELS[round(exact)]


def _weight(spec: QuotaSpec, resource: str) -> Amount:
    if resource not in spec.max:
        return 0
    stated = spec.weight if any(spec.weight.values()) else NOTHING
    return stated.get(resource, spec.max[resource])


def _one_unit(resource: str) -> int:
    return 1000 if is_cpu(resource) else 2**30 if resource == "memory" else 1
