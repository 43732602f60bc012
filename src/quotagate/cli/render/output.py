"""Printing results and warnings."""

import json
from collections.abc import Iterable, Sequence

import click
import yaml

output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "yaml"]),
    default="text",
    show_default=True,
    help="In json and yaml, amounts are millicores for cpu and base units for the rest.",
)


def safe(text: str) -> str:
    """Users' text on one line, with whatever a terminal would act on escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def warnings_so_far() -> list[str]:
    """Those of the command that is running."""
    context = click.get_current_context(silent=True)
    found: list[str] = context.meta.setdefault("quotagate.warnings", []) if context else []
    return found


def warn(message: str) -> None:
    warnings_so_far().append(safe(message))
    click.echo(f"{click.style('Warning:', fg='yellow')} {safe(message)}", err=True)


def print_data(data: object, output: str) -> None:
    """Prints dicts, lists and plain values as "json" or "yaml"."""
    click.echo(json.dumps(data, indent=2) if output == "json" else to_yaml([data]).rstrip("\n"))


def to_yaml(documents: Iterable[object]) -> str:
    # Through JSON, so that a value that appears twice is not written as an alias.
    plain = json.loads(json.dumps(list(documents)))
    return yaml.dump_all(plain, Dumper=yaml.CSafeDumper, sort_keys=False)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> str:
    """Columns as kubectl prints them: never wrapped or cut, and quick for thousands of rows."""
    cells = [list(header), *([safe(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = set(right)
    lines = [
        "  ".join(
            cell.rjust(widths[index]) if index in numeric else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]
    return "\n".join([click.style(lines[0], bold=True), *lines[1:]])
