"""The records as Prometheus counters: all that each quota has used, through every restart."""

from collections.abc import Container, Iterable

from quotagate.service.reports.gauges import label_text
from quotagate.service.usage.sheets import Sheet, Split, by_name, in_units, rolled_up

_USAGE = "quotagate_usage_resource_seconds_total"
_RECORDED = "quotagate_usage_recorded_timestamp_seconds"
_UNKNOWN = "quotagate_usage_unknown_seconds"


def summed(sheets: Iterable[Sheet], existing: Container[str]) -> Sheet:
    """A line for each quota that still exists, with its subtree included."""
    totals = by_name(rolled_up(sheets))
    return Sheet({(name,): usage for name, usage in totals.items() if name in existing})


def exposition(totals: Sheet, until: int, unknown_today: int) -> list[bytes]:
    """In Prometheus' text format, made once for each save rather than for each scrape."""
    head = (
        f"# HELP {_RECORDED} Up to when usage is recorded.\n# TYPE {_RECORDED} gauge\n"
        f"{_RECORDED} {until}\n"
        f"# HELP {_UNKNOWN} How much of today nobody watched.\n# TYPE {_UNKNOWN} gauge\n"
        f"{_UNKNOWN} {unknown_today}\n"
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
