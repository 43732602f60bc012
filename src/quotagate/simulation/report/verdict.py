"""What changes against fixed quotas, and for whom."""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from quotagate.common.units import counted
from quotagate.simulation.report.wording import (
    amount_text,
    hours_text,
    main_resource,
    span_text,
    titled,
)
from quotagate.simulation.study.measures import Measures, comparable_mean_waits
from quotagate.simulation.study.study import FIXED, Study

# A smaller difference between two waits is none.
_NOTICEABLE_SECONDS = 1
# An owner waits about this long for its loans to be called in, which few would mind.
_SLIGHT_SECONDS = 60


class Change(Enum):
    WORSE = "worse off"
    SLIGHTLY_WORSE = "worse off by a minute or less"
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


def compared(ours: Mapping[str, Measures], fixed: Mapping[str, Measures]) -> list[Team]:
    """Each quota against its fixed self, those that lose most first."""

    def gain(team: Team) -> tuple[int, float, float]:
        new, old = ours[team.name], fixed[team.name]
        finished = old.never_finished - new.never_finished
        return list(Change).index(team.change), finished, old.mean_delay - new.mean_delay

    return sorted((Team(name, *_compare(ours[name], fixed[name])) for name in ours), key=gain)


def with_change(study: Study, regime: str, *changes: Change) -> list[Team]:
    """Empty with no comparison."""
    if FIXED not in study.results:
        return []
    teams = compared(study.results[regime].quotas, study.results[FIXED].quotas)
    return [team for team in teams if team.change in changes]


def worse_off(study: Study, regime: str) -> list[Team]:
    return with_change(study, regime, Change.WORSE, Change.SLIGHTLY_WORSE)


def _compare(new: Measures, old: Measures) -> tuple[Change, str]:
    if new.never_finished != old.never_finished:
        change = Change.WORSE if new.never_finished > old.never_finished else Change.BETTER
        return change, f"pods that never finish go {_move(old.never_finished, new.never_finished)}"
    figures = (
        ("mean delay", old.mean_delay, new.mean_delay),
        ("p95 wait", old.wait("p95"), new.wait("p95")),
    )
    losses = [after - before for _, before, after in figures if after != before] or [0]
    # One figure that gets worse is enough: the team will notice that one.
    if max(losses) >= _NOTICEABLE_SECONDS:
        change = Change.WORSE if max(losses) > _SLIGHT_SECONDS else Change.SLIGHTLY_WORSE
    elif min(losses) <= -_NOTICEABLE_SECONDS:
        change = Change.BETTER
    else:
        return Change.SAME, ""
    why = [f"{name} {_move(span_text(a), span_text(b))}" for name, a, b in figures]
    evictions = [counted(new.evictions, "eviction")] if new.evictions else []
    return change, ", ".join(why + evictions)


def _move(before: object, after: object) -> str:
    return f"still {after}" if before == after else f"from {before} to {after}"


def sentences(study: Study, regime: str) -> Iterator[str]:
    """The result of one regime, against the fixed quotas if they were replayed."""
    result, fixed = study.results[regime], study.results.get(FIXED)
    results = [fixed, result] if fixed else [result]
    resource = main_resource(study.trace.resources)

    def figure(name: str, *texts: str) -> str:
        return f"{name}: {_move(*texts) if fixed else texts[0]}."

    if fixed:
        yield _counts(Counter(team.change for team in compared(result.quotas, fixed.quotas)))
    mean = "Mean wait"
    if any(each.total.never_finished for each in results):
        yield figure("Pods that never finish", *(f"{r.total.never_finished:,}" for r in results))
        mean += " of the pods that finish" + " under both" * bool(fixed)
    yield figure("Pods that wait", *(f"{each.total.waited_ever:,}" for each in results))
    yield figure(mean, *map(span_text, comparable_mean_waits(results)))
    yield figure(f"Utilisation of {resource}", *(f"{r.utilisation[resource]:.1%}" for r in results))
    lost = (hours_text(resource, each.total.lost_hours[resource]) for each in results)
    yield figure(f"Hours of {titled(resource)} lost to evictions", *lost)


def _counts(changes: Counter[Change]) -> str:
    slightly = changes[Change.SLIGHTLY_WORSE]
    return (
        f"Quotas better off: {changes[Change.BETTER]:,}. The same: {changes[Change.SAME]:,}. "
        f"Worse off: {changes[Change.WORSE] + slightly:,}"
        + (f", {slightly:,} by a minute or less." if slightly else ".")
    )
