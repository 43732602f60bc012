"""What changes against fixed quotas, and for whom."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from quotagate.simulation.report.wording import (
    amount_text,
    counted,
    hours_text,
    main_resource,
    span_text,
    titled,
)
from quotagate.simulation.study.measures import Measures, Result
from quotagate.simulation.study.study import FIXED, Study

# A smaller difference between two waits is none.
_NOTICEABLE_SECONDS = 1


class Change(Enum):
    WORSE = "worse off"
    SAME = "the same"
    BETTER = "better off"


class Team(NamedTuple):
    name: str
    change: Change
    # With the figures.
    why: str


def headline(study: Study) -> str:
    first, last = study.trace.span
    capacity = ", ".join(
        f"{amount_text(r, study.policy.capacity[r])} {titled(r)}" for r in study.trace.resources
    )
    quotas = len(next(iter(study.results.values())).quotas)
    return (
        f"{counted(len(study.trace.rows), 'pod')} of {counted(quotas, 'quota')} "
        f"over {span_text(last - first)}, on {capacity}"
    )


def teams(study: Study, regime: str) -> list[Team]:
    """Each quota against its fixed self, those that lose most first. Empty with no comparison."""
    if FIXED not in study.results or regime == FIXED:
        return []
    ours, fixed = study.results[regime].quotas, study.results[FIXED].quotas

    def gain(name: str) -> tuple[float, float]:
        new, old = ours[name], fixed[name]
        return old.never_finished - new.never_finished, old.mean_delay - new.mean_delay

    return [Team(name, *_compare(ours[name], fixed[name])) for name in sorted(ours, key=gain)]


def worse_off(study: Study, regime: str) -> list[Team]:
    return [team for team in teams(study, regime) if team.change is Change.WORSE]


def _compare(new: Measures, old: Measures) -> tuple[Change, str]:
    if new.never_finished != old.never_finished:
        change = Change.WORSE if new.never_finished > old.never_finished else Change.BETTER
        return change, f"pods that never finish go {_move(old.never_finished, new.never_finished)}"
    figures = (
        ("mean delay", old.mean_delay, new.mean_delay),
        ("p95 wait", old.wait("p95"), new.wait("p95")),
    )
    # One figure that gets worse is enough: the team will notice that one.
    for change, sign in ((Change.WORSE, 1), (Change.BETTER, -1)):
        if any(sign * (after - before) >= _NOTICEABLE_SECONDS for _, before, after in figures):
            why = [f"{name} {_move(span_text(a), span_text(b))}" for name, a, b in figures]
            evictions = [counted(new.evictions, "eviction")] if new.evictions else []
            return change, ", ".join(why + evictions)
    return Change.SAME, ""


def _move(before: object, after: object) -> str:
    return f"still {after}" if before == after else f"from {before} to {after}"


def sentences(study: Study, regime: str) -> Iterator[str]:
    """The result of one regime, against the fixed quotas if they were replayed."""
    result, fixed = study.results[regime], study.results.get(FIXED)
    figures = _key_figures(result, main_resource(study.trace.resources))
    if fixed:
        before = _key_figures(fixed, main_resource(study.trace.resources))
        figures = {name: _move(before[name], after) for name, after in figures.items()}
        changes = [team.change for team in teams(study, regime)]
        better, same, worse = (changes.count(c) for c in (Change.BETTER, Change.SAME, Change.WORSE))
        yield f"Quotas better off: {better:,}. The same: {same:,}. Worse off: {worse:,}."
    if not (result.total.never_finished or (fixed and fixed.total.never_finished)):
        del figures["Pods that never finish"]
    yield from (f"{name}: {figure}." for name, figure in figures.items())


def _key_figures(result: Result, resource: str) -> dict[str, str]:
    total = result.total
    return {
        "Pods that never finish": f"{total.never_finished:,}",
        "Pods that wait": f"{total.waited_ever:,}",
        "Mean wait": span_text(total.mean_wait),
        f"Utilisation of {resource}": f"{result.utilisation[resource]:.1%}",
        f"Hours of {titled(resource)} lost to evictions": hours_text(
            resource, total.lost_hours[resource]
        ),
    }
