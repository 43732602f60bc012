"""Reading annotations, and the JSON that Koordinator keeps in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from quotagate.common.errors import InputError, quoted
from quotagate.common.quantities import parse_resources, to_quantities
from quotagate.engine.model.amounts import Amounts

# A number with a fraction stays text, so that no digit of it is lost.
_DECODER = msgspec.json.Decoder(float_hook=str)
_NAMES = msgspec.json.Decoder(list[str] | None)
_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)


@contextmanager
def or_warning(key: str, warnings: list[str]) -> Iterator[None]:
    """For an annotation that is passed over if it cannot be read."""
    try:
        yield
    except InputError as error:
        warnings.append(f"annotation {key} has no effect: {error}")


def parse_object(text: str, example: str) -> dict[str, Any]:
    try:
        value = _DECODER.decode(text)
    except _ERRORS:
        value = text
    if value is not None and not isinstance(value, dict):
        raise InputError(f"{quoted(text)} is not a JSON object, such as {example}")
    return value or {}


def parse_quantity_texts(text: str) -> dict[str, Any]:
    """A resource list with its quantities as written, but for the spaces that Go trims."""
    written = parse_object(text, '{"cpu":"2","memory":"4Gi"}')
    return {key: item.strip() if isinstance(item, str) else item for key, item in written.items()}


def parse_resource_list(text: str) -> dict[str, int]:
    """In billionths."""
    return parse_resources(parse_quantity_texts(text))


def parse_names(text: str) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(_NAMES.decode(text) or ()))
    except _ERRORS:
        raise InputError(
            f'{quoted(text)} is not a JSON list of strings, such as ["a","b"]'
        ) from None


def format_json(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def format_resource_list(amounts: Amounts) -> str:
    return format_json(to_quantities(amounts))
