"""The kinds of value that a setting can have.

A parser gets text from a flag or a variable, and text or a structure from the config file.
"""

import re
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from quotagate.common.durations import format_duration, parse_duration
from quotagate.common.errors import InputError, quoted
from quotagate.common.quantities import parse_non_negative, to_amounts
from quotagate.engine.model.amounts import Amounts, format_amounts
from quotagate.files.documents import parse_documents

T = TypeVar("T")

_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on", "1"), True)
_SWITCH_WORDS |= dict.fromkeys(("false", "no", "off", "0"), False)


class Kind(NamedTuple, Generic[T]):
    metavar: str
    # Raises InputError.
    parse: Callable[[Any], T]
    show: Callable[[T], str] = str
    # Whether a repeated flag adds to the value, rather than replacing it.
    repeats: bool = False


def as_text(value: object) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"{quoted(value)} is not a single value")
    return str(value)


def as_structure(value: object) -> Any:
    """A list or map, which a flag or a variable gives as JSON or YAML text."""
    return next(iter(parse_documents(value)), None) if isinstance(value, str) else value


def _switch(value: object) -> bool:
    if (word := as_text(value).lower()) not in _SWITCH_WORDS:
        raise InputError(f"{quoted(value)} is neither true nor false")
    return _SWITCH_WORDS[word]


def _names(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else as_text(value).split(",")
    return tuple(name for item in items if (name := as_text(item).strip()))


def _pairs(value: object) -> dict[str, str]:
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    pairs: dict[str, str] = {}
    for item in _names(value):
        key, equals, text = (part.strip() for part in item.partition("="))
        if not key or not equals:
            raise InputError(f"{quoted(item)} is not NAME=VALUE")
        if key in pairs:
            raise InputError(f"{quoted(key)} is given twice")
        pairs[key] = text
    return pairs


def _resources(value: object) -> Amounts:
    return to_amounts(parse_non_negative(_pairs(value)))


def integer(least: int = 0, most: int = 10**9) -> Kind[int]:
    def parse(value: object) -> int:
        text = as_text(value)
        if not re.fullmatch(r"-?[0-9]{1,18}", text) or not least <= int(text) <= most:
            raise InputError(f"{quoted(value)} is not a whole number from {least} to {most}")
        return int(text)

    return Kind("N", parse)


def choice(*words: str) -> Kind[Any]:
    def parse(value: object) -> str:
        # YAML reads a bare `off` as false.
        word = ("on" if value else "off") if isinstance(value, bool) else as_text(value)
        if word not in words:
            raise InputError(f"{quoted(value)} is not one of {', '.join(words)}")
        return word

    return Kind("|".join(words), parse)


def optional(kind: Kind[T]) -> Kind[T | None]:
    """Empty text, or `off`, gives None."""
    return Kind(
        kind.metavar,
        lambda value: None if value is False or value in ("", "off") else kind.parse(value),
        lambda value: "" if value is None else kind.show(value),
    )


def text(metavar: str = "TEXT") -> Kind[str]:
    return Kind(metavar, as_text)


SWITCH: Kind[bool] = Kind("", _switch, lambda on: "on" if on else "off")
DURATION: Kind[float] = Kind("DURATION", lambda v: parse_duration(as_text(v)), format_duration)
NAMES: Kind[tuple[str, ...]] = Kind("NAME,...", _names, ",".join, repeats=True)
PAIRS: Kind[dict[str, str]] = Kind("OLD=NEW,...", _pairs, lambda _: "", repeats=True)
RESOURCES: Kind[Amounts] = Kind("cpu=4,memory=1Gi", _resources, format_amounts, repeats=True)
