"""The quota tree: as a table, or in short lines where the terminal is too narrow for one."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import click

from quotagate.api.objects import Json
from quotagate.api.pools.profile import ROOT_MAX
from quotagate.cli.render.amounts import short_amount
from quotagate.cli.render.output import table
from quotagate.cli.render.terminal import fits, heading, wrapped
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.wording import nodes_are_out
from quotagate.status.quotas import QuotaStatus
from quotagate.status.tree import QuotaTree

_FIGURES = ("MIN", "MAX", "REQUEST", "USED", "RUNTIME")
_LONG_BAR, _SHORT_BAR = 20, 10
_MOST_POLICIES = 15
_USED, _BORROWED, _SHARE, _IDLE, _REST = "█▓▒░·"
_COLOURS = {
    _USED: "green",
    _BORROWED: "yellow",
    _SHARE: "cyan",
    _IDLE: "blue",
    _REST: "bright_black",
}
_RUN = re.compile(f"([{''.join(_COLOURS)}])\\1*")
_LEGEND = (
    *(f"{_USED} used", f"{_BORROWED} used above min", f"{_SHARE} rest of runtime"),
    *(f"{_IDLE} rest of min", f"{_REST} up to max"),
)


class _Entry(NamedTuple):
    status: QuotaStatus
    # What goes before its name, and before its further lines.
    branch: str
    trunk: str
    resources: list[str]
    waiting: int


def render_tree(tree: QuotaTree) -> str:
    entries = _entries(tree, None, {})
    whole = _table(entries, 0)
    return whole if fits(whole) else _short_lines(entries, 0)


def render_bars(tree: QuotaTree, resources: Collection[str], waiting: Mapping[str, int]) -> str:
    entries = _entries(tree, resources, waiting)
    layouts = ((_LONG_BAR, False), (_SHORT_BAR, False), (_SHORT_BAR, True))
    tables = (_table(entries, bar, terse) for bar, terse in layouts)
    body = next(filter(fits, tables), None) or _short_lines(entries, _SHORT_BAR)
    # The underscores keep each entry of the legend on one line.
    legend = wrapped("  ".join(each.replace(" ", "_") for each in _LEGEND)).replace("_", " ")
    return _RUN.sub(lambda run: click.style(run[0], fg=_COLOURS[run[1]]), f"{body}\n\n{legend}")


def _entries(
    tree: QuotaTree, resources: Collection[str] | None, waiting: Mapping[str, int]
) -> list[_Entry]:
    def chosen(names: Collection[str]) -> list[str]:
        return sorted(name for name in names if resources is None or name in resources)

    def subtree(name: str, branch: str, trunk: str) -> Iterator[_Entry]:
        status, children = tree.quotas[name], tree.children.get(name, [])
        below = trunk + ("│" if children else " ")
        yield _Entry(status, branch, below, chosen(status.spec.max), waiting.get(name, 0))
        for child in children:
            marks = ("└─ ", "   ") if child == children[-1] else ("├─ ", "│  ")
            yield from subtree(child, *(trunk + mark for mark in marks))

    entries = [entry for name in tree.children[None] for entry in subtree(name, "", "")]
    for each in tree.outside:
        if asked := chosen([resource for resource, amount in each.request.items() if amount]):
            entries.append(_Entry(each, "", " ", asked, 0))
    return entries


def _table(entries: list[_Entry], bar: int, terse: bool = False) -> str:
    """A terse one has no REQUEST, and no vendor before a resource that needs none."""
    resources = {resource for entry in entries for resource in entry.resources}
    titles = {resource: resource.rpartition("/")[2] for resource in resources}
    if not terse or len(set(titles.values())) < len(titles):
        titles = {resource: resource for resource in resources}
    rows = []
    for entry in entries:
        label, waiting = entry.branch + entry.status.spec.name, _waiting(entry)
        for resource in entry.resources:
            notes = ", ".join([*_notes(entry.status, resource), *waiting])
            bars = [_bar(entry.status, resource, bar)] if bar else []
            rows.append([label, titles[resource], *_figures(entry.status, resource), *bars, notes])
            label, waiting = entry.trunk, []
        if not entry.resources:
            notes = ", ".join(["no limit", *waiting])
            rows.append([label, "-", *[""] * (len(_FIGURES) + bool(bar)), notes])
    header = ["QUOTA", "RESOURCE", *_FIGURES, *[""] * bool(bar), "NOTE"]
    if terse:
        dropped = header.index("REQUEST")
        for row in (header, *rows):
            del row[dropped]
    return table(header, rows, [at for at, title in enumerate(header) if title in _FIGURES])


def _short_lines(entries: list[_Entry], bar: int) -> str:
    lines = []
    for entry in entries:
        indent = entry.trunk + " "
        title = ", ".join([entry.status.spec.name, *_waiting(entry)])
        lines.append(wrapped(title, entry.branch, indent))
        for resource in entry.resources:
            figures = zip(_FIGURES, _figures(entry.status, resource), strict=True)
            facts = [f"{name.lower()}={text}" for name, text in figures if text != "-"]
            head = f"{_bar(entry.status, resource, bar)} {resource}".lstrip()
            text = " ".join([head, *facts, ", ".join(_notes(entry.status, resource))])
            lines.append(wrapped(text.rstrip(), indent, indent + "  "))
    return "\n".join(lines)


def _waiting(entry: _Entry) -> list[str]:
    return [f"{entry.waiting} waiting"] if entry.waiting else []


def _amounts(status: QuotaStatus, resource: str) -> list[Amount]:
    """In the order of `_FIGURES`."""
    return [column[resource] for column in status.columns([resource]).values()]


def _figures(status: QuotaStatus, resource: str) -> list[str]:
    cells = [short_amount(resource, amount) for amount in _amounts(status, resource)]
    _, _, request, used, _ = cells
    return ["-", "-", request, used, "-"] if status.is_outside else cells


def _bar(status: QuotaStatus, resource: str, length: int) -> str:
    """Its whole length is the quota's max, or the capacity if that is less."""
    if status.is_outside:
        return ""
    minimum, most, _, used, runtime = _amounts(status, resource)
    minimum = status.window_min.get(resource, minimum)
    most = min(most, status.capacity.get(resource, most))
    # A tenant is not told the capacity, and may have no max either.
    whole = max(0 if most >= ROOT_MAX else most, used, runtime, minimum, 1)
    marks = {_USED: min(used, minimum), _BORROWED: used, _SHARE: runtime, _IDLE: minimum}
    bar = ""
    for mark, reach in marks.items():
        bar = bar.ljust(max(round(reach * length / whole), reach > 0), mark)
    return bar.ljust(length, _REST)


def _notes(status: QuotaStatus, resource: str) -> Iterator[str]:
    if status.is_outside:
        yield "outside every quota"
        return
    minimum, most, request, used, runtime = _amounts(status, resource)
    floor = status.floor.get(resource, minimum)
    # Under an idle parent every min is scaled, to no effect on anybody.
    if floor < minimum and runtime < min(minimum, request):
        why = f" as {nodes_are_out(status.nodes_out)}" if status.nodes_out else ""
        yield f"min scaled to {short_amount(resource, floor)}{why}"
    if borrows := status.borrows.get(resource):
        yield f"borrows {short_amount(resource, borrows)}"
    if lends := status.lends.get(resource):
        yield f"lends {short_amount(resource, lends)}"
    if held := status.to_come.get(resource):
        yield f"holds {short_amount(resource, held)} for pods to come"
    if taken := status.other_trees.get(resource):
        yield f"other trees use {short_amount(resource, taken)}"
    if used > most:
        yield f"{short_amount(resource, used - most)} over max"
    elif used > runtime:
        yield f"{short_amount(resource, used - runtime)} over runtime"
    if not status.spec.lend and (idle := min(minimum, runtime) - used) > 0:
        yield f"keeps {short_amount(resource, idle)} idle"


def render_policies(policies: Mapping[str, Json]) -> list[str]:
    """A section, or none. `policies` are as `summary.as_data` gives them, by quota."""
    said = {name: " ".join(each["summary"]) for name, each in policies.items() if each["summary"]}
    lines = [wrapped(f"{name}: {said[name]}", "  ", "    ") for name in list(said)[:_MOST_POLICIES]]
    if len(said) > _MOST_POLICIES:
        lines.append(f"  and {len(said) - _MOST_POLICIES} more; -o json lists all")
    return ["\n".join([heading("Policies"), *lines])] if lines else []
