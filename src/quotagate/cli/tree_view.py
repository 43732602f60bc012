"""The quota tree as a table."""

from collections.abc import Iterator

from quotagate.cli.output import table
from quotagate.engine.amounts import format_amount
from quotagate.engine.decisions import Figures
from quotagate.engine.engine import Engine
from quotagate.engine.values import DEFAULT_QUOTA, SYSTEM_QUOTA
from quotagate.manifests.profiles import ROOT_MAX
from quotagate.manifests.quantities import parse_quantity

_HEADER = ("QUOTA", "RESOURCE", "MIN", "MAX", "REQUEST", "USED", "RUNTIME", "NOTE")
_UNITS = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20))


def render_tree(engine: Engine, top: str | None = None) -> str:
    """One row for each quota and resource: the whole tree, or `top` and what is under it."""
    rows: list[list[str]] = []
    for name in [top] if top else sorted(engine.children(None)):
        rows += _subtree(engine, name, "", "")
    for name in () if top else (DEFAULT_QUOTA, SYSTEM_QUOTA):
        rows += _outside(engine.figures(name))
    return table(_HEADER, rows, right=range(2, 7))


def short_amount(resource: str, amount: int) -> str:
    """For people: a figure in bytes that is not round gets a ~ and a binary unit."""
    exact = format_amount(resource, amount)
    if resource in ("memory", "ephemeral-storage") and len(exact) > 6:
        for unit, size in _UNITS:
            if amount >= size:
                return f"~{amount / size:.1f}{unit}" if amount % size else f"{amount // size}{unit}"
    return exact


def _subtree(engine: Engine, name: str, branch: str, trunk: str) -> Iterator[list[str]]:
    figures, children = engine.figures(name), sorted(engine.children(name))
    label = branch + name
    for resource in sorted(figures.spec.max) or [""]:
        yield [label, *(_cells(figures, resource) if resource else ["-", *[""] * 5, "no limits"])]
        label = trunk + ("│" if children else "")
    for child in children:
        last = child == children[-1]
        yield from _subtree(
            engine, child, trunk + ("└─ " if last else "├─ "), trunk + ("   " if last else "│  ")
        )


def _cells(figures: Figures, resource: str) -> list[str]:
    spec = figures.spec
    columns = (spec.min, spec.max, figures.request, figures.used, figures.runtime)
    cells = [short_amount(resource, column.get(resource, 0)) for column in columns]
    if spec.max[resource] >= parse_quantity(ROOT_MAX, resource):
        cells[1] = "-"
    return [resource, *cells, ", ".join(_notes(figures, resource))]


def _notes(figures: Figures, resource: str) -> Iterator[str]:
    spec = figures.spec
    minimum, used = spec.min.get(resource, 0), figures.used.get(resource, 0)
    floor, runtime = figures.floor.get(resource, minimum), figures.runtime.get(resource, 0)
    # Under an idle parent every min is scaled, to no effect on anybody.
    if floor < minimum and runtime < min(minimum, figures.request.get(resource, 0)):
        yield f"min scaled to {short_amount(resource, floor)}"
    if used > minimum:
        yield f"borrows {short_amount(resource, used - minimum)}"
    if used > spec.max[resource]:
        yield f"{short_amount(resource, used - spec.max[resource])} over max"
    elif used > runtime:
        yield f"{short_amount(resource, used - runtime)} over runtime"
    if not spec.lend and (idle := min(minimum, runtime) - used) > 0:
        yield f"keeps {short_amount(resource, idle)} idle"


def _outside(figures: Figures) -> Iterator[list[str]]:
    label = figures.spec.name
    for resource, request in sorted(figures.request.items()):
        if request:
            amounts = [short_amount(resource, n) for n in (request, figures.used.get(resource, 0))]
            yield [label, resource, "-", "-", *amounts, "-", "outside every quota"]
            label = ""
