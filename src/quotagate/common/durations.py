"""Durations as Go writes them, such as `30s` and `1h15m`."""

import math
import re

from quotagate.common.errors import InputError, quoted

MAX_LENGTH = 64

_MAX_NANOSECONDS = 2**63 - 1
_NANOSECONDS = {"ns": 1, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_NANOSECONDS |= dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 1000)
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))
_PART = re.compile(rf"(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_PART.pattern})+)")


def parse_duration(text: str) -> float:
    """Seconds. Nothing here has a use for a negative duration, so one is refused."""
    if len(text) > MAX_LENGTH or not _DURATION.fullmatch(text):
        raise InputError(f"{quoted(text)} is not a duration{_advice(text)}")
    nanoseconds: int = sum(
        int(whole + fraction) * _NANOSECONDS[unit] // 10 ** len(fraction)
        for whole, fraction, unit in _PART.findall(text)
    )
    if nanoseconds > _MAX_NANOSECONDS:
        raise InputError(f"{quoted(text)} is longer than the longest duration, about 292 years")
    if nanoseconds and text.startswith("-"):
        raise InputError(f"{quoted(text)} is negative")
    return nanoseconds / 10**9


def _advice(text: str) -> str:
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,9})?", text):
        return f": it needs a unit, as in {text}s"
    if re.fullmatch(r"[0-9]{1,5}d", text):
        return f": the largest unit is h, so write {int(text[:-1]) * 24}h"
    return ", such as 500ms, 30s or 1h15m"


def format_duration(seconds: float, *, rounded: bool = False) -> str:
    """Exactly, as Go reads it. Or `rounded` for people: to its two largest units, days too."""
    if seconds == math.inf:
        return "never"
    parts: list[str] = []
    for unit, size in _UNITS if rounded else _UNITS[1:]:
        whole, seconds = divmod(seconds, size)
        if whole or parts:
            parts.append(f"{whole:.0f}{unit}")
    digits = 9 if not rounded else 0 if parts else 1 if seconds >= 10 else 2
    rest = f"{seconds if digits else seconds // 1:.{digits or 1}f}".rstrip("0").removesuffix(".")
    parts.append(f"{rest}s")
    shown = parts[:2] if rounded else parts
    return "".join(each for each in shown if each[:-1] != "0") or "0s"
