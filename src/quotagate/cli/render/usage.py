"""How `quotagate usage` prints."""

from collections.abc import Sequence
from typing import NamedTuple

import click

from quotagate.cli.render.output import print_data, safe, table
from quotagate.cli.render.spreadsheet import print_csv
from quotagate.engine.model.wording import instant
from quotagate.policies.budgets import is_in_bytes
from quotagate.usage.daily import Gap
from quotagate.usage.report import BREAKDOWNS, Choice, Row

_ALWAYS = Row._fields[: Row._fields.index("unknown_seconds") + 1]
_TITLES = {
    "guaranteed_hours": "GUARANTEED",
    "borrowed_hours": "BORROWED",
    "on_node_hours": "ON NODE",
    "measured_hours": "MEASURED",
    "used_hours": "USED",
}


class Answer(NamedTuple):
    first: str
    last: str
    until: int
    # Each with its depth in the tree.
    rows: list[tuple[int, Row]]
    gaps: list[Gap]


def print_usage(answer: Answer, choice: Choice, on_node: bool, used: bool, output: str) -> None:
    """A column is there only if it was asked for, so a script's columns never move."""
    by = [name for name in BREAKDOWNS if name in choice.by]
    figures = ["on_node_hours"] * on_node + ["measured_hours", "used_hours"] * used
    figures += ["cost"] * bool(choice.prices)
    fields = [*_ALWAYS, *by, *figures]
    if output == "text":
        _print_table(answer, by, ["guaranteed_hours", "borrowed_hours", "hours", *figures])
        if choice.prices and answer.rows:
            click.echo(safe(f"Cost: {_cost(answer):,.2f} {choice.prices.currency}".rstrip()))
        _print_notes(answer)
    elif output == "csv":
        print_csv([fields, *([getattr(row, name) for name in fields] for _, row in answer.rows)])
    else:
        data: dict[str, object] = {
            "from": answer.first,
            "to": answer.last,
            "recorded_until": instant(answer.until),
            "usage": [{name: getattr(row, name) for name in fields} for _, row in answer.rows],
            "unknown": [{"from": instant(a), "to": instant(b)} for a, b in answer.gaps],
        }
        if choice.prices:
            data |= {"cost": _cost(answer), "currency": choice.prices.currency}
        print_data(data, output)


def _cost(answer: Answer) -> float:
    """Of the rows that are not part of a row above them."""
    parents = {(depth + 1, row.quota) for depth, row in answer.rows}
    return round(
        sum(r.cost or 0 for depth, r in answer.rows if (depth, r.parent) not in parents), 6
    )


def _print_table(answer: Answer, by: list[str], figures: list[str]) -> None:
    if not answer.rows:
        click.echo(f"No usage from {answer.first} to {answer.last}.", err=True)
        return
    top = min(depth for depth, _ in answer.rows)
    header = [
        _TITLES.get(name, name.upper()) for name in ("day", "quota", *by, "resource", *figures)
    ]
    lines = [_line(depth - top, row, by, figures) for depth, row in answer.rows]
    click.echo(table(header, lines, right=range(len(header) - len(figures), len(header))))


def _print_notes(answer: Answer) -> None:
    if answer.gaps:
        unknown = sum(end - start for start, end in answer.gaps)
        click.echo(
            f"* Nobody watched for {unknown:,} s: "
            "pods that were deleted then are missing for that time.",
            err=True,
        )
    click.echo(f"Recorded until {instant(answer.until)}.", err=True)


def _line(depth: int, row: Row, by: list[str], figures: list[str]) -> Sequence[str]:
    unit, scale = (" (GiB)", 2**30) if is_in_bytes(row.resource) else ("", 1)

    def figure(name: str) -> str:
        value = getattr(row, name)
        return "-" if value is None else f"{value / (1 if name == 'cost' else scale):,.2f}"

    return [
        row.day + "*" * bool(row.unknown_seconds),
        "  " * depth + row.quota,
        *(getattr(row, name) or "-" for name in by),
        row.resource + unit,
        *map(figure, figures),
    ]
