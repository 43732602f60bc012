"""Times as people type them, and as exports have them. Days are those of UTC."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from quotagate.common.durations import parse_duration
from quotagate.common.errors import InputError, quoted
from quotagate.engine.model.wording import instant
from quotagate.policies.budgets import DAY
from quotagate.policies.model import Span

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SECONDS = [f"{second:02}Z" for second in range(60)]
_DAYS_AGO = re.compile(r"([0-9]{1,5})d")


def parse_span(given: str, now: float) -> Span:
    """A day is all of that day, and anything else is a moment. Raises InputError."""
    text, today = given.strip().lower(), now // DAY * DAY
    weekday = datetime.fromtimestamp(now, UTC).weekday()
    days_back = {"today": 0, "yesterday": 1}
    for number, name in enumerate(_WEEKDAYS):
        days_back[name] = days_back[name[:3]] = (weekday - number) % 7
    if text in days_back:
        start = today - days_back[text] * DAY
        return Span(start, start + DAY)
    try:
        if _DATE.match(text):
            time = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
            start = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        else:
            days = _DAYS_AGO.fullmatch(text)
            start = now - (int(days[1]) * DAY if days else parse_duration(text))
    except (ValueError, OverflowError, InputError):
        raise InputError(
            f"{quoted(given)} is not a day, a time or an age, such as tuesday, 2026-01-31, "
            "2026-01-31T14:00Z, 36h or 7d"
        ) from None
    start = min(max(start, 0), 2**37)
    return Span(start, start + (DAY if _DATE.fullmatch(text) else 0))


def whole_instant(seconds: int) -> str:
    """As `instant`, but quicker for an export, which has many in each minute."""
    return _up_to_the_minute(seconds // 60) + _SECONDS[seconds % 60]


@lru_cache(2**16)
def _up_to_the_minute(minute: int) -> str:
    return instant(minute * 60).removesuffix(_SECONDS[0])
