"""An explanation as text."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter

import click

from quotagate.api.objects import Json
from quotagate.cli.render.amounts import short_amount
from quotagate.cli.render.history import eviction_text
from quotagate.cli.render.output import safe
from quotagate.cli.render.terminal import fitted_table, heading, wrapped
from quotagate.cli.render.tree import render_policies
from quotagate.common.units import counted
from quotagate.engine.model.amounts import format_amounts
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.wording import some_of
from quotagate.explain.answer import BindingLimit, Explanation, Happening, PlannedEviction, Step

_INDENT = "  "
_MOST_NAMES = 8
_VERBS: dict[str | None, str] = {Reason.RECLAIMING: "Evicted", Reason.MOVING: "To be moved"}


def render_reason(answer: Explanation) -> str:
    """What is known without a simulation."""
    sections = {
        "Limit reached": [_item(_limit(limit)) for limit in answer.limits],
        f"Quota {answer.quota}": [_figures(answer)] if answer.figures else [],
        "How the share is calculated": [_item(_step(step)) for step in answer.share],
        "Who holds the room": [_holders(answer)] if answer.holders else [],
    }
    summary = "\n".join(_summary(answer))
    return "\n\n".join([summary, *render_policies(answer.policies), *_titled(sections)])


def render_outlook(answer: Explanation) -> str:
    """The rest. Each part starts with a blank line."""
    sections = {
        "Cause": [_item(answer.cause)] if answer.cause else [],
        "Notice": [_item(_notice(answer.kind, answer.eviction))] if answer.eviction else [],
        "Reclaim": [_item(text) for text in _reclaim(answer)],
        "Smallest change that would let it start": list(_changes(answer)),
        "History": [_item(line) for line in _history(answer.history)],
        "Events": [_item(_event(each)) for each in answer.events],
    }
    return "".join(f"\n{part}\n" for part in (*_titled(sections), *map(wrapped, answer.notes)))


def _titled(sections: Mapping[str, list[str]]) -> list[str]:
    return ["\n".join([heading(title), *lines]) for title, lines in sections.items() if lines]


def _item(text: str) -> str:
    return wrapped(text, _INDENT, _INDENT * 2)


def _summary(answer: Explanation) -> Iterator[str]:
    name = answer.name if answer.kind == "quota" else f"{answer.namespace}/{answer.name}"
    yield heading(f"{answer.api_kind} {name}: {answer.state}")
    counts = ", ".join(f"{count} {state}" for state, count in answer.pods.items())
    takers = [e.needed_by for e in answer.events if e.needed_by and not e.of_namesake]
    past = (e["for_workload"] for record in answer.history for e in record["evictions"])
    needed_by = list(dict.fromkeys(takers or filter(None, past)))
    fields = {
        "Pods": counts if answer.kind != "pod" else "",
        "Quota": " > ".join(answer.path) or answer.quota,
        "Evicted": f"for {some_of(needed_by)}" if needed_by else "",
        "Next": answer.pod if answer.kind != "pod" else "",
        "Asks": format_amounts(answer.asks),
        "Queue": f"place {answer.place} of {answer.queue_length}" if answer.place else "",
        "Reason": f"{answer.reason}: {answer.message}" if answer.reason else "",
    }
    for title, text in fields.items():
        if text:
            label = f"{_INDENT}{title + ':':<9}"
            yield wrapped(text, label, " " * len(label))


def _event(event: Happening) -> str:
    whose = " (of an earlier one with this name)" if event.of_namesake else ""
    return f"{event.time} {event.pod}{whose} {event.reason}: {event.message}"


def _history(records: Sequence[Json]) -> Iterator[str]:
    lines = dict.fromkeys(line for record in records for line in _story(record) if line[0])
    return (f"{time} {text}" for time, text in sorted(lines, key=itemgetter(0)))


def _story(record: Json) -> Iterator[tuple[str, str]]:
    """Each time, which may be empty, and what happened then."""
    first, *later = [*(each["from_quota"] for each in record["transfers"]), record["quota"]]
    yield record["submitted"], f"{record['kind']} submitted to quota {first}"
    yield record["started"], "Started"
    for each, quota in zip(record["transfers"], later, strict=True):
        yield each["time"], f"Transferred to quota {quota}"
    for each in record["evictions"]:
        yield each["time"], f"{eviction_text(each)}. {each['message']}"
    yield record["ended"], f"Ended: {record['state']}"


def _notice(kind: str, eviction: PlannedEviction) -> str:
    who = "it" if kind == "pod" else some_of(eviction.pods)
    when = f"will be evicted at {eviction.at}" if eviction.at else "would be evicted"
    if eviction.needed_by:
        return f"{who} {when}, for {eviction.needed_by}"
    # The leader's message is among the events.
    return f"{who} {when}" + ("" if eviction.at else f": {eviction.message}")


def _limit(limit: BindingLimit) -> str:
    most, taken, asked = (
        short_amount(limit.resource, n) for n in (limit.limit, limit.taken, limit.asked)
    )
    where = "the capacity, above every quota,"
    if limit.quota:
        where = f"the {limit.kind} of {limit.quota}, at level {limit.level} of the tree,"
    return f"{limit.resource}: {where} is {most}; {taken} taken + {asked} asked exceeds it"


def _figures(answer: Explanation) -> str:
    rows = [
        [resource, *(short_amount(resource, each[resource]) for each in answer.figures.values())]
        for resource in answer.figures["max"]
    ]
    header = ["RESOURCE", *map(str.upper, answer.figures)]
    return fitted_table(header, rows, range(1, len(header)), _INDENT)


def _step(step: Step) -> str:
    show = partial(short_amount, step.resource)
    others = counted(step.siblings, "sibling")
    pot = (
        f"{step.quota} and {others} divide {show(step.total)}; their mins add up to "
        f"{show(step.all_min)} and they want {show(step.all_want)}"
        if step.siblings
        else f"{step.quota} has {show(step.total)} to itself"
    )
    own = min(step.scaled_min, step.runtime)
    minimum = f"its min of {show(step.min)}"
    if step.scaled_min != step.min:
        minimum += f", scaled to {show(step.scaled_min)},"
    parts = f"{show(own)} from {minimum}"
    if step.runtime > own or step.want > own:
        parts += f" + {show(step.runtime - own)} of the rest, by a weight of {show(step.weight)}"
    wants = f"It wants {show(step.want)}, and gets"
    return f"{step.resource}: {pot}. {wants} {parts.rstrip(',')} = runtime {show(step.runtime)}"


def _holders(answer: Explanation) -> str:
    rows = []
    for each in answer.holders:
        show = partial(short_amount, each.resource)
        note = f"borrows {show(each.borrows)}" if each.borrows else ""
        note = note or (f"keeps {show(each.keeps_idle)} idle" if each.keeps_idle else "")
        rows.append([each.name, each.resource, show(each.used), note])
    return fitted_table(["HOLDER", "RESOURCE", "USED", "NOTE"], rows, [2], _INDENT)


def _reclaim(answer: Explanation) -> Iterator[str]:
    if reclaim := answer.reclaim:
        if reclaim.victims:
            verb = _VERBS.get(answer.reason, "To be evicted")
            yield f"{verb}: {some_of(reclaim.victims, _MOST_NAMES)}"
        if answer.reason == Reason.RECLAIMING:
            yield "The pods in its way are stopping."
        else:
            yield f"When: {reclaim.at or 'no time is announced'}"


def _changes(answer: Explanation) -> Iterator[str]:
    for number, change in enumerate(answer.changes):
        words = f"Or {change.summary}" if number else change.summary[0].upper() + change.summary[1:]
        cost = f"This evicts {some_of(change.evicts, _MOST_NAMES)}." if change.evicts else ""
        yield _item(f"{words}. {cost}".rstrip())
        # Never wrapped, so that they can be pasted.
        yield from (click.style(_INDENT * 2 + safe(line), fg="cyan") for line in change.commands)
