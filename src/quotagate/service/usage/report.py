"""Sheets as rows of hours, in the order of the tree."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from quotagate.service.usage.sheets import Path, Usage, hours


class Row(NamedTuple):
    day: str
    quota: str
    # Empty at the top, so those rows add up to the whole.
    parent: str
    resource: str
    guaranteed_hours: float
    borrowed_hours: float
    hours: float
    unknown_seconds: int


def rows(
    day: str,
    totals: dict[Path, Usage],
    unknown_seconds: int,
    under: Container[str] | None = None,
    resources: Container[str] | None = None,
) -> Iterator[tuple[int, Row]]:
    """Each with its depth in the tree."""
    for path in sorted(totals):
        if under is not None and not any(name in under for name in path):
            continue
        parent = path[-2] if len(path) > 1 else ""
        for resource, split in sorted(totals[path].items()):
            if resources is None or resource in resources:
                figures = [hours(resource, figure) for figure in (*split, sum(split))]
                row = Row._make([day, path[-1], parent, resource, *figures, unknown_seconds])
                yield len(path) - 1, row
