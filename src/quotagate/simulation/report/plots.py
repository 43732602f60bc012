"""The report's charts. Those over time run until the last regime's queue has drained."""

import math
from bisect import bisect_right
from collections.abc import Iterator

from quotagate.common.units import in_units
from quotagate.engine.model.amounts import is_bytes
from quotagate.simulation.report.charts import Chart, Line, Ticks, line_chart, round_step
from quotagate.simulation.report.wording import span_text
from quotagate.simulation.study.measures import SLOTS, Span
from quotagate.simulation.study.study import Study
from quotagate.simulation.trace.demand import over_time

_WAIT_MARKS = (1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400)
_BYTES = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30))


def use_charts(study: Study) -> Iterator[Chart]:
    for resource in study.trace.resources:
        capacity = study.policy.capacity[resource]
        lines = {
            "demand": Line(over_time(study.trace, resource), _reach(study, study.trace.span)),
            "capacity": Line([capacity] * 2),
            **{n: Line(r.used[resource], _reach(study, r.span)) for n, r in study.results.items()},
        }
        title, scale = resource, in_units(resource, 1)
        if is_bytes(resource):
            unit, size = next((each for each in _BYTES if capacity >= 4 * each[1]), ("Mi", 2**20))
            title, scale = f"{resource} ({unit})", 1 / size
        for name, line in lines.items():
            lines[name] = line._replace(values=[value * scale for value in line.values])
        yield line_chart(title, lines, _time_ticks(study))


def wait_charts(study: Study) -> Iterator[Chart]:
    waiting, evictions = {}, {}
    for name, result in study.results.items():
        reach = _reach(study, result.span)
        waiting[name] = Line(result.waiting, reach, result.total.never_finished)
        evictions[name] = Line(result.evictions, reach, result.total.evictions)
    yield line_chart("Pods waiting", waiting, _time_ticks(study))
    yield _distribution(study)
    yield line_chart("Evictions so far", evictions, _time_ticks(study))


def averaged_over(study: Study) -> str:
    return span_text(_length(study) / SLOTS)


def _length(study: Study) -> float:
    return max(last - first for first, last in (each.span for each in study.results.values()))


def _reach(study: Study, span: Span) -> float:
    return (span[1] - span[0]) / _length(study)


def _time_ticks(study: Study) -> Ticks:
    length = _length(study)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    unit, size = next(((u, size) for u, size in units if length >= 4 * size), ("s", 1))
    step = round_step(length / size / 8)
    marks = (step * n for n in range(int(length / size / step) + 1))
    return [(mark * size / length, f"{mark:g}{unit}") for mark in marks]


def _distribution(study: Study) -> Chart:
    totals = {name: result.total for name, result in study.results.items()}
    longest = max(each.longest_wait for each in totals.values())
    end = next((mark for mark in _WAIT_MARKS[2:] if mark >= longest), longest)
    limits = [end ** (slot / SLOTS) for slot in range(SLOTS + 1)]
    lines = {
        name: Line([100 - 100 * bisect_right(each.waits, n) / len(each.waits) for n in limits])
        for name, each in totals.items()
    }
    ticks = [(math.log(mark, end), span_text(mark)) for mark in _WAIT_MARKS if mark <= end]
    return line_chart("Percent of pods that wait longer than", lines, ticks)
