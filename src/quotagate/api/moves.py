"""The annotations about moving pods."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from quotagate.api import keys
from quotagate.common.errors import quoted
from quotagate.engine.model.objects import NO_NOTES, OwnerNotes


def read_movable(annotations: Mapping[str, str]) -> bool | None:
    """A value that cannot be read moves nothing."""
    text = annotations.get(keys.MOVABLE)
    return None if text is None else text.strip().lower() == "true"


def movable_warnings(annotations: Mapping[str, str]) -> Iterator[str]:
    if (text := annotations.get(keys.MOVABLE, "true")).strip().lower() not in ("true", "false"):
        yield f'annotation {keys.MOVABLE}: {quoted(text)} is not "true", so it counts as "false"'


def read_owner_notes(annotations: Mapping[str, str]) -> OwnerNotes:
    if keys.MOVABLE not in annotations and keys.MOVED_AT not in annotations:
        return NO_NOTES
    moved_at = None
    with suppress(ValueError, OverflowError):
        moved_at = datetime.fromisoformat(annotations.get(keys.MOVED_AT, "")).timestamp()
    return OwnerNotes(read_movable(annotations), moved_at)
