"""What the leader writes about the past, so that other replicas and commands need no records."""

import math
from collections.abc import Mapping
from contextlib import suppress

from quotagate.api.annotations import format_json
from quotagate.api.keys import WEIGHT_PERCENT
from quotagate.api.objects import Fields, Json, decode, typed
from quotagate.api.policies.policy import parse_time
from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.wording import instant
from quotagate.policies.budgets import in_hours
from quotagate.policies.fairness import LEVELS
from quotagate.policies.model import Balance, Percents, Span, Spent


class _Budget(Fields):
    since: str
    renews: str
    used_hours: dict[str, float]


def budget_status(balance: Balance) -> Json:
    limits = balance.budget.limits
    return {
        "since": instant(balance.period.start),
        "renews": instant(balance.period.end),
        "usedHours": {name: in_hours(name, balance.used.get(name, 0)) for name in limits},
        "usedPercent": max(map(balance.percent, limits)),
    }


def read_spent(status: object) -> Spent | None:
    """None if it cannot be read: the leader will write it again."""
    with suppress(InputError):
        if isinstance(status, dict) and status.get("budget"):
            budget = typed(status["budget"], _Budget)
            used = {name: hours / in_hours(name, 1) for name, hours in budget.used_hours.items()}
            period = Span(parse_time(budget.since), parse_time(budget.renews))
            return Spent(period, {name: round(n) for name, n in used.items() if 0 <= n < math.inf})
    return None


def format_percents(percents: Percents) -> str | None:
    return format_json(dict(percents)) if percents else None


def read_percents(annotations: Mapping[str, str]) -> Percents:
    with suppress(InputError):
        if text := annotations.get(WEIGHT_PERCENT):
            percents = decode(text.encode(), dict[str, int])
            return {name: percent for name, percent in percents.items() if percent in LEVELS[1:]}
    return NOTHING
