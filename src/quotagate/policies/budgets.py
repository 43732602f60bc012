"""Budgets. Their periods are whole UTC days, as the usage records are."""

from calendar import monthrange
from datetime import UTC, datetime
from functools import lru_cache

from quotagate.engine.model.amounts import NOTHING, Amount, is_cpu
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.terms import Allowance
from quotagate.engine.model.wording import instant
from quotagate.policies.model import Balance, Budget, Period, Span, Spent

DAY = 86_400


def period_at(period: Period, now: float) -> Span:
    """A week starts on Monday."""
    return _period_of_day(period, int(now // DAY))


@lru_cache(64)
def _period_of_day(period: Period, day: int) -> Span:
    date = datetime.fromtimestamp(day * DAY, UTC)
    gone, length = {
        "day": (0, 1),
        "week": (date.weekday(), 7),
        "month": (date.day - 1, monthrange(date.year, date.month)[1]),
    }[period]
    return Span((day - gone) * DAY, (day - gone + length) * DAY)


def balance_at(budget: Budget, spent: Spent | None, now: float) -> Balance:
    period = period_at(budget.period, now)
    return Balance(budget, period, spent.used if spent and spent.period == period else NOTHING)


def spent_wait(quota: str, balance: Balance) -> Wait:
    """It leaves out what was used: that grows, and each change would be written to every pod."""
    budget = balance.budget
    limits = " and ".join(format_hours(name, budget.limits[name]) for name in balance.spent)
    effect = "starts nothing new" if budget.stops_all else "may not go above its min"
    text = f"quota {quota} has used its budget of {limits} a {budget.period}, so it {effect}"
    advice = f"the budget renews at {instant(balance.period.end)}, or an admin can raise it"
    return Wait(Reason.BUDGET_SPENT, text, advice=advice)


def allowance_of(quota: str, balance: Balance) -> Allowance:
    budget = balance.budget
    left = {name: limit - balance.used.get(name, 0) for name, limit in budget.limits.items()}
    limits = " and ".join(
        format_hours(name, limit) for name, limit in sorted(budget.limits.items())
    )
    text = (
        f"its run-time limit, with those of its quota's running pods, commits more than is left of "
        f"quota {quota}'s budget of {limits} a {budget.period}"
    )
    renews = instant(balance.period.end)
    advice = f"state a shorter limit, or ask an admin to raise the budget, which renews at {renews}"
    return Allowance(left, Wait(Reason.BUDGET_SPENT, text, advice=advice), not budget.stops_all)


def in_hours(resource: str, figure: Amount) -> float:
    """Hours of cores, bytes or devices."""
    return figure / (3600_000 if is_cpu(resource) else 3600)


def format_hours(resource: str, figure: Amount) -> str:
    return f"{hours_number(resource, figure)} {'GiB-' * is_in_bytes(resource)}hours of {resource}"


def hours_number(resource: str, figure: Amount) -> str:
    hours = in_hours(resource, figure) / (2**30 if is_in_bytes(resource) else 1)
    return f"{hours:,.{1 if hours >= 10 else 3}f}".rstrip("0").removesuffix(".")


def is_in_bytes(resource: str) -> bool:
    return resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")
