"""The records as Prometheus counters: all that each quota has used, through every restart."""

from collections.abc import Container, Iterable

from quotagate.service.metrics.quotas import label_text
from quotagate.usage.daily import Sheet, Split, by_name, in_units, rolled_up
from quotagate.usage.records import Index
from quotagate.usage.size_limit import days_until_full, size_of

_USAGE = "quotagate_usage_resource_seconds_total"
_RECORDED = "quotagate_usage_recorded_timestamp_seconds"
_UNKNOWN = "quotagate_usage_unknown_seconds"
_SIZE = "quotagate_usage_stored_bytes"
_DAYS_LEFT = "quotagate_usage_days_until_full"


def summed(sheets: Iterable[Sheet], existing: Container[str]) -> Sheet:
    """A line for each quota that still exists, with its subtree included."""
    totals = by_name(rolled_up(sheets))
    return Sheet({(name,): usage for name, usage in totals.items() if name in existing})


def exposition(totals: Sheet, until: int, unknown_today: int, index: Index) -> list[bytes]:
    """In Prometheus' text format, made once for each save rather than for each scrape."""
    gauges = (
        (_RECORDED, "Up to when usage is recorded.", until),
        (_UNKNOWN, "How much of today nobody watched.", unknown_today),
        (_SIZE, "The size of the usage records.", size_of(index)),
        (_DAYS_LEFT, "Until their size limit drops a day.", days_until_full(index) or "+Inf"),
    )
    head = "".join(
        f"# HELP {name} {text}\n# TYPE {name} gauge\n{name} {value}\n"
        for name, text, value in gauges
    )
    head += (
        f"# HELP {_USAGE} Seconds of cores, bytes or devices used by a quota and those below it.\n"
        f"# TYPE {_USAGE} counter\n"
    )
    samples = (
        "".join(
            f"{_USAGE}{{{label_text(quota=name, resource=resource, kind=kind)}}} "
            f"{in_units(resource, figure)}\n"
            for resource, split in usage.items()
            for kind, figure in zip(Split._fields, split, strict=True)
        )
        for (name,), usage in totals.lines.items()
    )
    return [text.encode() for text in (head, *samples)]
