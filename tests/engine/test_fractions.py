"""Amounts that are not whole."""

import random
from fractions import Fraction

import pytest

from quotagate.engine.model.amounts import as_quantity, format_amount
from quotagate.engine.model.fractions import from_thousandths, part_of, scaled
from tests.engine.stage import Play


@pytest.mark.parametrize("seed", range(20))
def test_sums_are_exact_in_any_order_and_a_whole_one_is_an_int(seed):
    rng = random.Random(seed)
    counts = [rng.choice([1, 100, 142, 333, 500, 8000]) for _ in range(200)]
    amount, expected = 0, Fraction(0)
    for count in [*counts, *(-each for each in rng.sample(counts, len(counts)))]:
        amount, expected = amount + from_thousandths(count), expected + Fraction(count, 1000)
        assert amount == float(expected)
        assert isinstance(amount, int) == (expected.denominator == 1)
        assert amount // from_thousandths(200) == expected // Fraction(1, 5)
        assert 3 - amount * 7 == float(3 - expected * 7)
    assert amount == 0


def test_a_card_in_equal_parts_is_never_charged_as_more_than_one_and_no_part_is_free():
    for parts in range(1, 1001):
        assert 0 < part_of(1, parts) <= sum([part_of(1, parts)] * parts) <= 1
    assert part_of(1, 10**12) == 0.001


def test_how_a_part_is_written():
    assert (as_quantity("gpu", part_of(1, 7)), format_amount("gpu", 1 + part_of(1, 2))) == (
        "142m",
        "1.5",
    )
    assert (scaled(8, 1, 3), scaled(part_of(1, 2), 1, 3)) == (2, 0.166)


def test_shares_are_whole_cards_but_for_what_a_part_leaves_over():
    play = Play(4)
    for team in "abc":
        play.quota(team)
    play.add("part", "a", part_of(1, 4), on="n0")
    for team in "bc":
        play.add(team, team, 4)
    shares = [play.engine.runtime(team)["gpu"] for team in "abc"]
    assert (shares, sum(shares)) == ([0.25, 2, 1.75], 4)
