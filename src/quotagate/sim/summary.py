"""A study as data, and as the tables that the terminal and the report both show."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from quotagate.manifests.objects import Json
from quotagate.manifests.units import whole_unit
from quotagate.sim.measures import STATISTICS, Measures, Result, in_units
from quotagate.sim.search import MOST_TIMES_PEAK
from quotagate.sim.study import ELASTIC, Study

_GIBIBYTE = 2**30


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def as_data(study: Study) -> Json:
    """The elastic replay at the top, and each other under its name."""
    data = {name: _result_data(result) for name, result in study.results.items()}
    for name, least in study.least.items():
        data[name]["least_capacity"] = dict(least.capacity) if least else None
    return data.pop(ELASTIC) | {"capacity": dict(study.policy.capacity)} | data


def _result_data(result: Result) -> Json:
    return _measures_data(result.total) | {
        "utilisation": _rounded(result.utilisation),
        "quotas": {name: _measures_data(each) for name, each in result.quotas.items()},
    }


def _measures_data(measures: Measures) -> Json:
    waits = {statistic: measures.wait(statistic) for statistic in STATISTICS}
    return {
        "pods": len(measures.waits),
        "waited": measures.waited,
        "never_finished": measures.never_finished,
        "evictions": measures.evictions,
        "wait_seconds": {
            k: None if wait == math.inf else round(wait, 3) for k, wait in waits.items()
        },
        "resource_hours": _rounded(measures.resource_hours),
        "lost_hours": _rounded(measures.lost_hours),
    }


def _rounded(figures: Mapping[str, float]) -> dict[str, float]:
    return {name: round(figure, 6) for name, figure in figures.items()}


def span_text(seconds: float) -> str:
    if seconds == math.inf:
        return "never"
    for unit, size, part, part_size in (
        ("d", 86400, "h", 3600),
        ("h", 3600, "m", 60),
        ("m", 60, "s", 1),
    ):
        if seconds >= size:
            rest = int(seconds % size // part_size)
            return f"{int(seconds // size)}{unit}" + (f"{rest}{part}" if rest else "")
    return f"{seconds:.3g}s"


def unit_of(resource: str) -> tuple[str, int]:
    """How people count the resource, and how many cores, bytes or devices that is."""
    in_bytes = resource != "cpu" and whole_unit(resource) > 1
    return (f"{resource} (Gi)", _GIBIBYTE) if in_bytes else (resource, 1)


def count_text(resource: str, units: float) -> str:
    figure = units / unit_of(resource)[1]
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}" if figure >= 0.01 else "0"


def headline(study: Study) -> str:
    first, last = study.trace.span
    capacity = ", ".join(
        f"{count_text(r, in_units(r, study.policy.capacity[r]))} {unit_of(r)[0]}"
        for r in study.trace.resources
    )
    quotas = len(study.results[ELASTIC].quotas)
    return (
        f"{len(study.trace.rows):,} pods of {quotas:,} {'quota' if quotas == 1 else 'quotas'} "
        f"over {span_text(last - first)}, on {capacity}"
    )


def comparison(study: Study) -> Table:
    columns = [list(_figures(result)) for result in study.results.values()]
    rows = [[cells[0][0], *(text for _, text in cells)] for cells in zip(*columns, strict=True)]
    return Table(["", *study.results], rows)


def _figures(result: Result) -> Iterator[tuple[str, str]]:
    total = result.total
    yield "Pods that waited", f"{total.waited:,}"
    yield "Pods that never finished", f"{total.never_finished:,}"
    for statistic in STATISTICS:
        yield f"Wait, {statistic}", span_text(total.wait(statistic))
    yield "Evictions", f"{total.evictions:,}"
    for resource, part in result.utilisation.items():
        yield f"Utilisation, {resource}", f"{part:.1%}"
    for title, hours in (("Hours of work", total.resource_hours), ("Hours lost", total.lost_hours)):
        for resource, figure in hours.items():
            yield f"{title}, {unit_of(resource)[0]}", count_text(resource, figure)


def by_quota(study: Study, regime: str) -> Table:
    """Those that wait longest come first."""
    quotas = study.results[regime].quotas
    rows = [
        [
            name,
            f"{len(each.waits):,}",
            f"{each.waited:,}",
            *(span_text(each.wait(statistic)) for statistic in STATISTICS),
            f"{each.evictions:,}",
        ]
        for name, each in sorted(quotas.items(), key=lambda item: _longest_first(item[1]))
    ]
    return Table(["quota", "pods", "waited", *STATISTICS, "evictions"], rows)


def _longest_first(measures: Measures) -> tuple[float, float]:
    return -measures.wait("p95"), -measures.wait("worst")


def least_capacities(study: Study) -> Table:
    found = study.least.values()
    rows = [
        [
            unit_of(r)[0],
            *(count_text(r, in_units(r, least.capacity[r])) if least else "-" for least in found),
        ]
        for r in study.trace.resources
    ]
    none = f"none up to {MOST_TIMES_PEAK:.0%}"
    rows.append(["Part of the peak", *(f"{x.of_peak:.1%}" if x else none for x in found)])
    return Table(["", *study.least], rows)
