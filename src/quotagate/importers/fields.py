"""Reading another system's object so that no field of it is dropped without a note."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import msgspec

from quotagate.api import keys
from quotagate.api.objects import Metadata, typed
from quotagate.common.errors import InputError, closest, within
from quotagate.engine.model.wording import some_of
from quotagate.files.sources import Source

T = TypeVar("T")

# By the last part of a field's path: what quotagate does in its place.
Instead = Mapping[str, str]

_ENVELOPE = ("apiVersion", "kind", "metadata", "status")
_MOST_NAMED = 8


def read(
    source: Source, shape: type[T], notes: list[str], instead: Instead = MappingProxyType({})
) -> T:
    """The fields that `shape` declares are the caller's to convert. All others get a note."""
    value = typed(source.manifest, shape)
    written = {name: each for name, each in source.manifest.items() if name not in _ENVELOPE}
    said = [*_unread(written, value, "", instead), *_uncopied(typed(source.metadata, Metadata))]
    notes += (f"{source.place}: {note}" for note in said)
    return value


def metadata_of(source: Source) -> Metadata:
    with within(source.place):
        return typed(source.metadata, Metadata)


def _unread(written: Any, value: object, path: str, instead: Instead) -> Iterator[str]:
    if isinstance(value, tuple):
        for number, (item, each) in enumerate(zip(written, value, strict=True)):
            name = item.get("name", number) if isinstance(item, dict) else number
            yield from _unread(item, each, f"{path}[{name}]", instead)
    if not isinstance(value, msgspec.Struct):
        return
    declared = dict(zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True))
    for key, item in written.items():
        field = f"{path}.{key}".lstrip(".")
        if key in declared:
            yield from _unread(item, getattr(value, declared[key]), field, instead)
        elif key in instead:
            yield from [f"{field} has no equivalent: {instead[key]}"] if item else ()
        elif meant := closest(key, declared, cutoff=0.8):
            yield f"{field} is not a known field, and is left out; did you mean {meant}?"
        elif item not in ({}, [], ""):
            yield f"{field} has no equivalent"


def _uncopied(metadata: Metadata) -> Iterator[str]:
    if names := sorted({*metadata.labels, *metadata.annotations} - {keys.LAST_APPLIED}):
        yield f"its labels and annotations are not copied: {listed(names)}"


def listed(names: list[str]) -> str:
    return some_of(names, _MOST_NAMED)


def require_name(source: Source) -> Source:
    if not source.name:
        raise InputError(f"{source.place}: metadata.name is missing")
    return source
