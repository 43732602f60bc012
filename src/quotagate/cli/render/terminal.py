"""Fitting text to the terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click

from quotagate.cli.render.output import safe, table

_NARROWEST = 24


def width() -> int:
    """What goes to a pipe or a file is never wrapped, unless COLUMNS asks for it."""
    if sys.stdout.isatty() or os.environ.get("COLUMNS"):
        return max(shutil.get_terminal_size().columns, _NARROWEST)
    return sys.maxsize


def fits(text: str) -> bool:
    return max(map(len, click.unstyle(text).splitlines()), default=0) <= width()


def wrapped(text: str, first: str = "", rest: str | None = None) -> str:
    """Users' text is made safe. `first` and `rest` go before the first line and the others."""
    rest = first if rest is None else rest
    return textwrap.fill(
        safe(text),
        max(width(), len(rest) + _NARROWEST // 2),
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
    )


def fitted_table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    right: Iterable[int] = (),
    indent: str = "",
) -> str:
    """A table, or a short paragraph for each row where that would be too wide."""
    whole = textwrap.indent(table(header, rows, right), indent)
    if fits(whole):
        return whole
    paragraphs = []
    for first, *cells in rows:
        pairs = zip(header[1:], cells, strict=True)
        details = ", ".join(f"{title.lower()} {cell}" for title, cell in pairs if cell)
        paragraphs += [wrapped(first, indent), wrapped(details, indent + "  ")]
    return "\n".join(filter(None, paragraphs))


def heading(text: str) -> str:
    return click.style(wrapped(text), bold=True)


def redraw(frame: str) -> None:
    """Replaces what a terminal shows, as far as it fits. Elsewhere, frames follow each other."""
    if not sys.stdout.isatty():
        click.echo(frame + "\n")
        return
    lines, height = frame.splitlines(), max(shutil.get_terminal_size().lines - 1, 2)
    if len(lines) > height:
        lines[height - 1 :] = [f"... {len(lines) - height + 1} more lines"]
    click.clear()
    click.echo("\n".join(lines))
