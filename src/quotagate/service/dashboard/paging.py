"""Long lists go out a page at a time."""

from collections.abc import Sequence
from typing import TypeVar

from quotagate.kube.objects import Json

PAGE = 50

T = TypeVar("T")


def page_of(items: Sequence[T], offset: int) -> tuple[Sequence[T], Json]:
    """The page's items, and where it is. An offset past the end gives the last page."""
    offset = min(offset, max(len(items) - 1, 0) // PAGE * PAGE)
    return items[offset : offset + PAGE], {"total": len(items), "offset": offset, "size": PAGE}
