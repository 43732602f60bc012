"""The warning comes a month before the size limit drops a day, and only if it will."""

from msgspec.structs import replace

from quotagate.policies.budgets import DAY
from quotagate.usage.daily import day_of, start_of
from quotagate.usage.records import MOST_BYTES, Index, Stored
from quotagate.usage.size_limit import NOTICE_DAYS, days_until_full, nearly_full

START = start_of("2026-03-01")


def recording(daily, keep_days):
    """Each evening's index, and whether it has just lost a day that was not too old."""
    index = Index(START, keep_days=keep_days)
    for number in range(2 * keep_days):
        until = START + (number + 1) * DAY - 1
        days = index.days | {day_of(until): Stored(f"d{number}", 1, daily)}
        index = replace(index, until=until, days=days).trimmed(keep_days)
        yield index, len(index.days) < min(number + 1, keep_days)


def test_the_forecast_is_the_day_on_which_one_is_dropped():
    indexes, lost = zip(*recording(MOST_BYTES // 50, 90), strict=True)
    first_loss = lost.index(True)
    assert [days_until_full(each) for each in indexes[:first_loss]] == list(
        range(first_loss, 0, -1)
    )
    warned = [nearly_full(each) for each in indexes]
    assert not any(warned[: first_loss - NOTICE_DAYS])
    assert all(warned[first_loss - NOTICE_DAYS :])
    assert "within 30 days" in warned[first_loss - NOTICE_DAYS]
    assert "--from 2026-03-01" in warned[first_loss - 1]


def test_records_that_age_out_just_below_the_limit_raise_no_warning():
    for index, lost in recording(MOST_BYTES // 90, 90):
        assert (lost, days_until_full(index)) == (False, None)
