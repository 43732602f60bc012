"""The tables that the terminal and the report both show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.objects import RESERVED_QUOTAS, QuotaSpec
from quotagate.simulation.report.wording import amount_text, hours_text, span_text, titled
from quotagate.simulation.study.measures import STATISTICS, Measures, Result, comparable_mean_waits
from quotagate.simulation.study.search import MOST_TIMES_PEAK, Least, Unmet
from quotagate.simulation.study.study import Study

QUOTA_COLUMNS = ("waited", "never finish", "mean", "p95", "longest", "delay", "evictions")

# A larger max stands for no limit.
_MOST_TIMES_CAPACITY = 1000


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def comparison(study: Study) -> Table:
    results = list(study.results.values())
    some_never_finish = any(result.total.never_finished for result in results)
    mean = "Wait, mean" + " of pods that always finish" * some_never_finish
    columns = [
        list(_figures(result, (mean, span_text(wait))))
        for result, wait in zip(results, comparable_mean_waits(results), strict=True)
    ]
    rows = [[cells[0][0], *(text for _, text in cells)] for cells in zip(*columns, strict=True)]
    # A row of zeros under these titles would say nothing.
    optional = ("Pods ended at", "Of those,")
    shown = [row for row in rows if not row[0].startswith(optional) or set(row[1:]) != {"0"}]
    return Table(["", *study.results], shown)


def _figures(result: Result, mean_wait: tuple[str, str]) -> Iterator[tuple[str, str]]:
    total = result.total
    yield "Pods that waited", f"{total.waited_ever:,}"
    yield "Of those, only after an eviction", f"{max(total.waited_ever - total.waited, 0):,}"
    yield "Pods that never finished", f"{total.never_finished:,}"
    yield "Pods ended at their time limit", f"{total.timed_out:,}"
    yield mean_wait
    for statistic in STATISTICS:
        yield f"Wait, {statistic}", span_text(total.wait(statistic))
    yield "Last pod ends after", "-" if result.last_end is None else span_text(result.last_end)
    yield "Evictions", f"{total.evictions:,}"
    yield "Of those, moves", f"{total.moves:,}"
    for resource, part in result.utilisation.items():
        yield f"Utilisation, {resource}", f"{part:.1%}"
    for title, hours in (("Hours of work", total.resource_hours), ("Hours lost", total.lost_hours)):
        for resource, figure in hours.items():
            yield f"{title}, {titled(resource)}", hours_text(resource, figure)
    for flavor, figure in result.node_hours.items():
        yield f"Node-hours, {flavor}", f"{figure:,.1f}"


def quota_cells(each: Measures) -> list[str]:
    """Under QUOTA_COLUMNS."""
    finishes = len(each.waits) > each.never_finished
    return [
        f"{each.waited_ever:,}",
        f"{each.never_finished:,}",
        span_text(each.mean_wait) if finishes else "-",
        span_text(each.wait("p95")),
        span_text(each.longest_wait) if finishes else "-",
        span_text(each.mean_delay) if finishes else "-",
        f"{each.evictions:,}",
    ]


def worst_first(*regimes: Mapping[str, Measures]) -> list[str]:
    """By the first regime, and where that ties, by the next."""

    def hardship(name: str) -> list[float]:
        return [
            -n for each in regimes for n in (each[name].never_finished, each[name].longest_wait)
        ]

    return sorted(regimes[0], key=hardship)


def longest_waits(quotas: Mapping[str, Measures], most: int) -> Table:
    """The worst-off quotas, and always the one with the longest wait that ended."""
    names = [name for name in worst_first(quotas) if quotas[name].waited_ever][:most]
    longest = max(quotas, key=lambda name: quotas[name].longest_wait)
    if quotas[longest].longest_wait > max((quotas[n].longest_wait for n in names), default=0):
        names.append(longest)
    rows = [[name, f"{len(quotas[name].waits):,}", *quota_cells(quotas[name])] for name in names]
    return Table(["quota", "pods", *QUOTA_COLUMNS], rows)


def proposal(
    study: Study, resource: str, current: Sequence[QuotaSpec], proposed: Sequence[QuotaSpec]
) -> Table:
    """The largest change of min first."""
    before = {spec.name: spec for spec in current}
    no_limit = max(study.policy.capacity[resource], 1) * _MOST_TIMES_CAPACITY

    def bounds(spec: QuotaSpec) -> tuple[str, str]:
        most = spec.max.get(resource, no_limit)
        top = "no limit" if most >= no_limit else amount_text(resource, most)
        return amount_text(resource, spec.min.get(resource, 0)), top

    def change(spec: QuotaSpec) -> Amount:
        old = before[spec.name].min.get(resource, 0) if before else 0
        return -abs(spec.min.get(resource, 0) - old)

    specs = [s for s in proposed if resource in s.max and s.name not in RESERVED_QUOTAS]
    rows = []
    for spec in sorted(specs, key=change):
        low, high = bounds(spec)
        old_low, old_high = bounds(before[spec.name]) if before else ("-", "-")
        rows.append([spec.name, old_low, low, old_high, high])
    return Table(["quota", "min", "proposed min", "max", "proposed max"], rows)


def least_capacities(study: Study) -> Table:
    found = [each if isinstance(each, Least) else None for each in study.least.values()]
    rows = [
        [
            titled(r) + ", not varied" * (r not in study.varied),
            *(amount_text(r, least.capacity[r]) if least else "-" for least in found),
        ]
        for r in study.trace.resources
    ]
    none = f"none up to {MOST_TIMES_PEAK:.0%}"
    rows.append(["Part of the peak", *(f"{x.of_peak:.1%}" if x else none for x in found)])
    return Table(["", *study.least], rows)


def why_unmet(study: Study) -> Iterator[str]:
    for name, found in study.least.items():
        if isinstance(found, Unmet):
            yield f"{name}: at {MOST_TIMES_PEAK} times the peak, {found.cause}."
