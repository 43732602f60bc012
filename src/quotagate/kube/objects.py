"""Decoding objects so that a malformed one affects itself alone."""

from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")
Json = dict[str, Any]

# The name under which the API server records the fields that we set.
FIELD_MANAGER = "quotagate"
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Identity(msgspec.Struct, frozen=True, rename="camel"):
    """The metadata that the API server vouches for, whatever else an object holds."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Identified(msgspec.Struct):
    metadata: Identity = Identity()


class Malformed(msgspec.Struct, frozen=True):
    """An object that does not fit the type asked for."""

    identity: Identity
    problem: str
    deleted: bool = False


class Batch(msgspec.Struct, Generic[T], frozen=True):
    """A few objects of a list, which is a snapshot at `resource_version`."""

    items: list[T]
    malformed: list[Malformed]
    resource_version: str


class _PageMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct, Generic[T]):
    metadata: _PageMetadata
    items: list[T] | None = None


def identify(raw: msgspec.Raw) -> Identity:
    return msgspec.json.decode(raw, type=_Identified).metadata


def decode_page(reply: bytes, into: type[T]) -> tuple[Batch[T], str]:
    """A page of a list, and the token for the next one, if there is one."""
    page_of: Any = _Page
    with suppress(*DECODE_ERRORS):
        whole = msgspec.json.decode(reply, type=page_of[into])
        return Batch(whole.items or [], [], whole.metadata.resource_version), whole.metadata.next
    page = msgspec.json.decode(reply, type=_Page[msgspec.Raw])
    batch: Batch[T] = Batch([], [], page.metadata.resource_version)
    for raw in page.items or ():
        try:
            batch.items.append(msgspec.json.decode(raw, type=into))
        except DECODE_ERRORS as error:
            batch.malformed.append(Malformed(identify(raw), str(error)))
    return batch, page.metadata.next
