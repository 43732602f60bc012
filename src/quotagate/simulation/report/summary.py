"""A study as data, for `-o json`."""

import math
from collections.abc import Mapping

from quotagate.api.objects import Json
from quotagate.simulation.report.verdict import worse_off
from quotagate.simulation.study.measures import STATISTICS, Measures, Result
from quotagate.simulation.study.search import Least
from quotagate.simulation.study.study import ELASTIC, FIXED, Study

_PERCENTILES = (50, 75, 90, 95, 99)


def as_data(study: Study) -> Json:
    """The elastic replay at the top, and each other under its name."""
    data = {name: _result_data(result) for name, result in study.results.items()}
    for name, least in study.least.items():
        data[name]["least_capacity"] = dict(least.capacity) if isinstance(least, Least) else None
    if FIXED in data:
        for name in data.keys() - {FIXED}:
            data[name]["worse_off"] = [team.name for team in worse_off(study, name)]
    return data.pop(ELASTIC) | {"capacity": dict(study.policy.capacity)} | data


def _result_data(result: Result) -> Json:
    node_hours = {"node_hours": _rounded(result.node_hours)} if result.node_hours else {}
    return _measures_data(result.total) | {
        **node_hours,
        "utilisation": _rounded(result.utilisation),
        "quotas": {name: _measures_data(each) for name, each in result.quotas.items()},
        "parents": {name: _measures_data(each) for name, each in result.parents.items()},
    }


def _measures_data(measures: Measures) -> Json:
    return {
        "pods": len(measures.waits),
        "waited": measures.waited,
        "waited_ever": measures.waited_ever,
        "never_finished": measures.never_finished,
        "timed_out": measures.timed_out,
        "evictions": measures.evictions,
        "moves": measures.moves,
        "wait_seconds": {each: _seconds(measures.wait(each)) for each in STATISTICS},
        "wait_percentiles": {f"p{n}": _seconds(measures.percentile(n)) for n in _PERCENTILES},
        "mean_wait_seconds": _seconds(measures.mean_wait),
        "mean_delay_seconds": _seconds(measures.mean_delay),
        "resource_hours": _rounded(measures.resource_hours),
        "lost_hours": _rounded(measures.lost_hours),
        "lost_to_reclaim_hours": _rounded(measures.lost_to_reclaim_hours),
    }


def _seconds(wait: float) -> float | None:
    return None if wait == math.inf else round(wait, 3)


def _rounded(figures: Mapping[str, float]) -> dict[str, float]:
    return {name: round(figure, 6) for name, figure in figures.items()}
