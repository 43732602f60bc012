"""Decoding objects one at a time, so that a malformed one affects itself alone."""

from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")
Json = dict[str, Any]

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


def identify(raw: msgspec.Raw) -> Identity:
    return msgspec.json.decode(raw, type=_Identified).metadata


def decode_batch(
    raws: list[msgspec.Raw], decoder: msgspec.json.Decoder[T], resource_version: str
) -> Batch[T]:
    batch: Batch[T] = Batch([], [], resource_version)
    for raw in raws:
        try:
            batch.items.append(decoder.decode(raw))
        except DECODE_ERRORS as error:
            batch.malformed.append(Malformed(identify(raw), str(error)))
    return batch
