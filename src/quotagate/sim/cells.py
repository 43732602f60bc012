"""The cells of a trace, with numbers as spreadsheets in any country write them."""

import re
from decimal import Decimal

from quotagate.manifests.durations import parse_duration
from quotagate.manifests.errors import InputError, quoted
from quotagate.manifests.quantities import parse_quantity

MAX_SECONDS = 10**10

_PLAIN = re.compile(r"[+-]?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})([eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([,.'\u2019\s])[0-9]{3}(?:\2[0-9]{3})*)([.,][0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")
_UNIT = re.compile(r"(.*?[0-9])\s?([A-Za-z]{1,2})")


def plain_number(text: str, point_is_decimal: bool) -> str:
    """With no grouping and a point for decimals. What is no number comes back unchanged."""
    text = text.replace("\N{MINUS SIGN}", "-")
    grouped = _GROUPED.fullmatch(text)
    if not grouped:
        return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
    whole, mark, fraction = grouped.groups("")
    if mark in ",." and text.count(mark) == 1 and not fraction:
        if mark == "." and point_is_decimal:
            return text
        raise InputError(
            f"{quoted(text)} could mean {text.replace(mark, '')} or about {text.split(mark)[0]}: "
            "save numbers with no thousands separator, and not with exactly three decimals"
        )
    if fraction.startswith(mark):
        return text
    return whole.replace(mark, "") + fraction.replace(",", ".")


def seconds(text: str, point_is_decimal: bool) -> float:
    number = plain_number(text, point_is_decimal)
    if _PLAIN.fullmatch(number):
        value = float(number)
    elif clock := _CLOCK.fullmatch(text):
        value = 3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3])
    elif text[-1:].isalpha():
        value = parse_duration(text)
    else:
        raise InputError(f"{quoted(text)} is not a number of seconds, such as 90, 1m30s or 0:01:30")
    if not 0 <= value <= MAX_SECONDS:
        raise InputError(f"{quoted(text)} is not between 0 and {MAX_SECONDS} seconds")
    return value


def priority(text: str, point_is_decimal: bool) -> int:
    number = plain_number(text or "0", point_is_decimal)
    if not _PLAIN.fullmatch(number) or abs(value := Decimal(number)) >= 2**31 or value % 1:
        raise InputError(f"{quoted(text)} is not a whole number of 32 bits")
    return int(value)


def amount(text: str, resource: str, point_is_decimal: bool) -> int:
    number, unit = match.groups() if (match := _UNIT.fullmatch(text)) else (text or "0", "")
    value = parse_quantity(plain_number(number, point_is_decimal) + unit, resource)
    if value < 0:
        raise InputError(f"{quoted(text)} is below zero")
    return value
