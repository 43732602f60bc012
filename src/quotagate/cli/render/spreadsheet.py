"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import sys
from collections.abc import Iterable
from itertools import islice

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# Standard output may have no buffer.
_ROWS_A_WRITE = 1000


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    print_cells(map(spreadsheet_cell, row) for row in rows)


def print_cells(rows: Iterable[Iterable[object]]) -> None:
    """For rows whose text and floats have been through `spreadsheet_cell`."""
    left = iter(rows)
    while some := list(islice(left, _ROWS_A_WRITE)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(some)
        sys.stdout.write(text.getvalue())


def spreadsheet_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return f"{value:.6f}".rstrip("0").rstrip(".") if isinstance(value, float) else value
