"""When windows are open."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import combinations, islice, pairwise, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

from quotagate.policies.budgets import DAY
from quotagate.policies.model import Schedule, Span, Window

# How far ahead two schedules are compared.
_HORIZON = 366 * DAY
_MOST_OPENINGS = 400
_OPENINGS_COVERED = 8
_HOUR = 3600


class Overlap(NamedTuple):
    # Positions in the list. They are equal if a window opens again before it has closed.
    first: int
    second: int
    at: float


def next_span(window: Window, now: float) -> Span | None:
    """The first time that it is open which has not ended."""
    schedule = window.schedule
    if now >= window.end:
        return None
    if schedule is None:
        return Span(window.start, window.end)
    # Every step asks again, and many policies share a schedule.
    span = _first_span(schedule, window.start, now // _HOUR * _HOUR)
    if span and span.end <= now:
        span = _first_span(schedule, window.start, now)
    if span is None or span.start >= window.end:
        return None
    return Span(span.start, min(span.end, window.end))


@lru_cache(2**15)
def _first_span(schedule: Schedule, start: float, now: float) -> Span | None:
    return next(_spans(schedule, start, now), None)


def _spans(schedule: Schedule, start: float, now: float) -> Iterator[Span]:
    after = max(start - 1, now - schedule.duration)
    for opens in CronSim(
        schedule.cron, datetime.fromtimestamp(after, ZoneInfo(schedule.time_zone))
    ):
        # In the hour that a change of the clocks repeats, it may name a time that has passed.
        if (at := opens.timestamp()) > after:
            yield Span(at, at + schedule.duration)


def first_overlap(windows: Sequence[Window], now: float) -> Overlap | None:
    """Two windows that name one resource and will be open at once."""
    coming = [_coming(window, now) for window in windows]
    for number, spans in enumerate(coming):
        for earlier, later in pairwise(spans):
            if later.start < earlier.end:
                return Overlap(number, number, later.start)
    for first, second in combinations(range(len(windows)), 2):
        if windows[first].min.keys() & windows[second].min.keys():
            pair = windows[first], windows[second]
            # Compared from when both apply, which may be years ahead.
            start = max(now, *(window.start for window in pair))
            both = [coming[first], coming[second]]
            if start > now:
                both = [_coming(window, start) for window in pair]
            if (at := _first_shared(*both)) is not None:
                return Overlap(first, second, at)
    return None


def _coming(window: Window, now: float) -> list[Span]:
    if window.schedule is None or now >= window.end:
        return list(filter(None, [next_span(window, now)]))
    spans = _year_of(window.schedule, window.start, now // _HOUR * _HOUR)
    cut = (Span(span.start, min(span.end, window.end)) for span in spans)
    return [span for span in cut if span.end > max(now, span.start)]


@lru_cache(256)
def _year_of(schedule: Schedule, start: float, now: float) -> list[Span]:
    last = max(start, now) + _HORIZON
    spans = takewhile(lambda span: span.start < last, _spans(schedule, start, now))
    return list(islice(spans, _MOST_OPENINGS))


def _first_shared(ones: list[Span], others: list[Span]) -> float | None:
    ends = [0.0, 0.0]
    for span, side in sorted([*((each, 0) for each in ones), *((each, 1) for each in others)]):
        if span.start < ends[1 - side]:
            return span.start
        ends[side] = span.end
    return None


def covers(outer: Window, inner: Window, now: float) -> bool:
    """Whether `outer` is open whenever `inner` is, judged by the next few times."""
    for _ in range(_OPENINGS_COVERED):
        if (span := next_span(inner, now)) is None:
            break
        around = next_span(outer, max(span.start, now))
        if around is None or around.start > max(span.start, now) or around.end < span.end:
            return False
        now = span.end
    return True
