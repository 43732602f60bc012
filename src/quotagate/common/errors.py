"""Saying what is wrong with input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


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
