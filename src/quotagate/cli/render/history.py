"""How `quotagate history` prints."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache

import click
import msgspec

from quotagate.cli.render.output import print_data, table, warn
from quotagate.cli.render.spreadsheet import print_cells, print_csv, spreadsheet_cell
from quotagate.cli.render.terminal import heading, wrapped
from quotagate.common.durations import format_duration
from quotagate.common.encoding import to_json
from quotagate.common.units import counted, in_units
from quotagate.engine.model.amounts import format_amount
from quotagate.engine.model.wording import instant
from quotagate.history.hours import gpu_use_of
from quotagate.history.plain import as_data, eviction_data
from quotagate.history.records import Eviction, Workload
from quotagate.history.search import Query
from quotagate.history.times import whole_instant
from quotagate.history.trace import trace_of
from quotagate.kube.objects import Json

_HEADER = ("WORKLOAD", "NAMESPACE", "QUOTA", "MEMBER", "PODS", "SIZE", "FLAVOR", "SUBMITTED")
_HEADER_END = ("WAITED", "RAN", "GPU USE", "EVICTIONS", "STATE")
# They are left out where no row has one.
_OPTIONAL = ("MEMBER", "FLAVOR", "GPU USE")
_CSV = (
    *("namespace", "kind", "name", "uid", "quota", "member", "state", "pods", "flavors"),
    *("priority", "submitted", "started", "ended", "waited_seconds", "ran_seconds"),
    *("gpu_allocated_hours", "gpu_measured_hours", "gpu_used_hours"),
    *("evictions", "evicted_at", "eviction_causes", "evicted_for"),
)


def print_history(workloads: Sequence[Workload], query: Query, until: int, output: str) -> None:
    if output == "text":
        if workloads:
            click.echo("\n".join([_table(workloads), *_evictions(workloads, query)]))
        else:
            click.echo("No recorded workload matches.", err=True)
        click.echo(f"Recorded until {instant(until)}.", err=True)
    elif output == "csv":
        print_cells(_csv_rows(workloads))
    elif output == "trace":
        started = [each for each in workloads if each.started is not None]
        if never := len(workloads) - len(started):
            warn(
                f"left out {counted(never, 'workload')} that never started, for lack of a duration"
            )
        print_csv(trace_of(started))
    else:
        data = {"recorded_until": instant(until), "history": list(map(as_data, workloads))}
        if output == "json":
            # The standard library indents in Python, which takes half a minute for a full history.
            click.echo(msgspec.json.format(to_json(data)))
        else:
            print_data(data, output)


def _table(workloads: Sequence[Workload]) -> str:
    columns = zip(*[(*_HEADER, *_HEADER_END), *map(_cells, workloads)], strict=True)
    shown = [each for each in columns if each[0] not in _OPTIONAL or any(each[1:])]
    header, *rows = ([cell or "-" for cell in row] for row in zip(*shown, strict=True))
    return table(header, rows, right=[header.index("PODS"), header.index("EVICTIONS")])


def _cells(each: Workload) -> list[str]:
    use, waited = gpu_use_of(each), each.waited
    return [
        *(each.title, each.namespace, each.quota, each.member, str(each.pods)),
        ",".join(f"{r}={format_amount(r, n)}" for r, n in sorted(each.size.items()) if n),
        ",".join(each.flavors),
        instant(each.submitted),
        "" if waited is None else format_duration(waited, rounded=True),
        "" if waited is None else format_duration(each.earlier + each.ran, rounded=True),
        f"{use.used / use.measured:.0%}" if use.measured else "",
        *(str(len(each.evictions)), each.state),
    ]


def _evictions(workloads: Sequence[Workload], query: Query) -> Iterator[str]:
    found = [(eviction, each) for each in workloads for eviction in query.evictions_of(each)]
    if found:
        yield "\n" + heading("Evictions")
    for eviction, each in sorted(found, key=lambda pair: pair[0].time):
        text = eviction_text(eviction_data(eviction))
        yield wrapped(f"{instant(eviction.time)} {each.title}: {text}", "  ", "    ")
        yield wrapped(eviction.message, "    ")


def eviction_text(eviction: Json) -> str:
    text, taker = (
        f"{eviction['cause']}, {counted(eviction['count'], 'pod')}",
        eviction["for_workload"],
    )
    return f"{text}, for {taker} of quota {eviction['for_quota']}" if taker else text


def _csv_rows(workloads: Sequence[Workload]) -> Iterator[Sequence[object]]:
    """The columns of resources come last, so that the others never move."""
    resources = sorted({r for each in workloads for shape in each.shapes for r in shape.charge})
    yield [*_CSV, *map(spreadsheet_cell, resources)]
    cell = cache(spreadsheet_cell)
    # Most workloads are like many others, so these cells are worked out once.
    sizes: dict[Hashable, tuple[int, object, list[object]]] = {}
    for each in workloads:
        kind = tuple([(s.peak, s.flavors, *s.charge.items()) for s in each.shapes])
        if kind not in sizes:
            size = each.size
            amounts = [spreadsheet_cell(in_units(r, size.get(r, 0))) for r in resources]
            sizes[kind] = each.pods, cell(";".join(each.flavors)), amounts
        pods, flavors, amounts = sizes[kind]
        allocated, measured, used = gpu_use_of(each)
        yield [
            cell(each.namespace),
            cell(each.kind),
            spreadsheet_cell(each.name),
            spreadsheet_cell(each.uid),
            cell(each.quota),
            cell(each.member),
            cell(each.state),
            pods,
            flavors,
            each.priority,
            each.submitted and whole_instant(each.submitted),
            each.started and whole_instant(each.started),
            each.ended and whole_instant(each.ended),
            each.waited,
            each.earlier + each.ran,
            spreadsheet_cell(allocated / 3600),
            spreadsheet_cell(measured / 3600),
            spreadsheet_cell(used / 3600),
            *(_eviction_cells(each.evictions) if each.evictions else (0, "", "", "")),
            *amounts,
        ]


def _eviction_cells(evictions: Sequence[Eviction]) -> Iterator[object]:
    yield len(evictions)
    yield ";".join(whole_instant(each.time) for each in evictions)
    yield spreadsheet_cell(";".join(each.cause for each in evictions))
    yield spreadsheet_cell(";".join(each.taker or "" for each in evictions))
