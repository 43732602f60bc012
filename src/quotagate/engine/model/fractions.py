"""Parts of a GPU. They are counted in thousandths, and sums of them are exact."""

import math
from collections.abc import Iterable

THOUSANDTHS = 1000

# An int, or a `Fractional`. A cluster that shares no card has only ints, at no cost.
Amount = int | float


class Fractional(float):
    """An amount that is not whole. With an int, or another such, it gives an exact amount again.

    With a plain float, such as a time, it gives a plain float.
    """

    __slots__ = ()

    def __add__(self, other: float) -> Amount:
        return _like(other, float.__add__(self, other))

    def __sub__(self, other: float) -> Amount:
        return _like(other, float.__sub__(self, other))

    def __rsub__(self, other: float) -> Amount:  # type: ignore[misc]
        return _like(other, float.__rsub__(self, other))

    def __mul__(self, other: float) -> Amount:
        product = float.__mul__(self, other)
        return exact(product) if isinstance(other, int) else product

    def __floordiv__(self, other: float) -> int:
        return thousandths(self) // thousandths(other)

    def __rfloordiv__(self, other: float) -> int:  # type: ignore[misc]
        return thousandths(other) // thousandths(self)

    def __neg__(self) -> Amount:
        return Fractional(-float(self))

    def __abs__(self) -> Amount:
        return Fractional(abs(float(self)))

    __radd__ = __add__
    __rmul__ = __mul__


def thousandths(amount: Amount) -> int:
    return round(float(amount) * THOUSANDTHS) if isinstance(amount, float) else amount * THOUSANDTHS


def from_thousandths(count: int) -> Amount:
    return Fractional(count / THOUSANDTHS) if count % THOUSANDTHS else count // THOUSANDTHS


def exact(number: float) -> Amount:
    """The nearest amount, as for a number that was read from JSON."""
    return from_thousandths(thousandths(number)) if math.isfinite(number) else number


def part_of(part: Amount, whole: Amount) -> Amount:
    """Of one card. Rounded down, so equal parts never add up to more than one; but never free."""
    return from_thousandths(min(max(int(thousandths(part) // whole), 1), THOUSANDTHS))


def scaled(amount: Amount, part: Amount, whole: Amount) -> Amount:
    """`amount * part / whole`, rounded down: to whole units, unless one of them is not whole."""
    if type(amount) is type(part) is type(whole) is int:
        return amount * part // whole
    return from_thousandths(thousandths(amount) * thousandths(part) // thousandths(whole))


def common_step(amounts: Iterable[Amount]) -> Amount:
    """The largest amount of which each is a multiple."""
    return from_thousandths(math.gcd(*map(thousandths, amounts)))


def _like(other: float, result: float) -> Amount:
    return result if type(other) is float else exact(result)
