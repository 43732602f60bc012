"""Saying what is wrong with input."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

_T = TypeVar("_T")


class InputError(ValueError):
    """Input that cannot be understood. The message is for the user."""


@contextmanager
def within(place: str) -> Iterator[None]:
    """Puts the file, object or field in front of an InputError's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def quoted(value: object) -> str:
    """A user's value, short and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    spellings = {each.lower(): each for each in sorted(known)}
    matches = get_close_matches(word[:256].lower(), spellings, 1, cutoff)
    return spellings[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    match = closest(word, known)
    return f"; did you mean {match}?" if match else ""


def parse_entries(entries: object, parse: Callable[[object], _T], example: str) -> tuple[_T, ...]:
    """For a setting that is a list. An error names the entry."""
    if not isinstance(entries, list):
        raise InputError(f"it must be a list, such as {example}")
    parsed = []
    for number, entry in enumerate(entries, 1):
        with within(f"entry {number}"):
            parsed.append(parse(entry))
    return tuple(parsed)
