import random
from itertools import pairwise

import pytest

from quotagate.common.steps import at_once
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.terms import NO_TERMS
from quotagate.policies.budgets import period_at
from quotagate.policies.history import History
from quotagate.policies.model import Span, Usage
from quotagate.policies.summary import sentences
from quotagate.policies.windows import next_span
from tests.policies.making import DAY, HOUR, WEEK, at, policy, quota, rulings

FRIDAY = at("2027-01-08T18:00")
MONDAY = at("2027-01-11T08:00")
A, B = quota("a", 8), quota("b", 8)


def weekend(name, amount, more=""):
    fields = f"from: 2027-01-08T18:00:00Z, to: 2027-01-11T08:00:00Z, min: {{gpu: {amount}}}"
    return policy(name, f"{{windows: [{{{fields}}}], {more}}}")


def mins(found):
    return {name: each.terms.min["gpu"] for name, each in found.items() if each.terms.min}


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("day", "2028-02-29", "2028-03-01"),
        ("week", "2028-02-28", "2028-03-06"),
        ("month", "2028-02-01", "2028-03-01"),
    ],
)
def test_periods_are_utc_days_and_weeks_start_on_monday(period, start, end):
    assert period_at(period, at("2028-02-29T23:59:59")) == (at(f"{start}T00"), at(f"{end}T00"))


def test_a_budget_stops_at_its_last_second_and_only_for_the_spent_resource():
    given = policy("a", "{budget: {period: month, hours: {gpu: 100, cpu: 100}}}")
    history = History(None, FRIDAY)

    def ruling(now):
        return rulings(now, [A], [given], at_once(history.usage(now, [A], [given])))["a"]

    history.add("a", Span(FRIDAY - 9 * DAY, FRIDAY - 9 * DAY + 1), {"gpu": 999 * HOUR}, {})
    history.add("a", Span(FRIDAY - 1, FRIDAY), {"gpu": 100 * HOUR - 1}, {})
    assert ruling(FRIDAY).terms._replace(allowance=None) == NO_TERMS
    assert ruling(FRIDAY).terms.allowance.left["gpu"] == 1
    history.add("a", Span(FRIDAY, FRIDAY + 1), {"gpu": 1}, {})
    spent = ruling(MONDAY)
    assert (spent.terms.stop, spent.terms.stopped_resources) == (None, {"gpu"})
    assert "renews at 2027-02-01T00:00:00Z" in spent.terms.stop_borrowing.message
    assert "100 of its 100 hours of gpu this month (100%)" in sentences(spent, MONDAY)[1]
    assert ruling(spent.until).terms._replace(allowance=None) == NO_TERMS


def test_a_pause_holds_every_pod_even_beside_a_spent_budget():
    given = policy("a", "{state: Paused, budget: {period: day, hours: {gpu: 0}}}")
    terms = rulings(FRIDAY, [A], [given])["a"].terms
    assert (terms.stop.reason, terms.stopped_resources) == (Reason.PAUSED, set())


def test_a_policy_in_another_namespace_has_no_effect():
    assert rulings(FRIDAY, [A], [policy("a", "{state: Draining}", "tenant")]) == {}


def test_a_window_is_prepared_for_the_longest_protection_and_the_reclaim_deadline():
    quotas = [quota("lab", 40, is_parent=True), quota("a", 8, parent="lab"), B]
    given = [policy("lab", "{reclaimDelay: 1m}"), weekend("a", 32), policy("b", "{minRunTime: 1h}")]
    now, seen = FRIDAY - WEEK, []
    while now < MONDAY:
        now = rulings(now, quotas, given)["a"].until
        terms = rulings(now, quotas, given)["a"].terms
        seen.append((now, terms.min, terms.lending_limit, terms.calls_in_loans))
    held = ({"gpu": 32}, {"gpu": 0}, True)
    assert seen == [(FRIDAY - HOUR - 960, *held), (FRIDAY, *held), (MONDAY, {}, {}, False)]


def test_a_windows_min_comes_first_and_its_siblings_and_their_children_scale():
    quotas = [A, quota("b", 24, is_parent=True), quota("c", 8)]
    quotas += [quota("b1", 16, parent="b"), quota("b2", 8, parent="b")]
    assert mins(rulings(FRIDAY, quotas, [weekend("a", 32)])) == {
        "a": 32,
        "b": 6,
        "c": 2,
        "b1": 4,
        "b2": 2,
    }
    assert mins(rulings(FRIDAY, quotas, [weekend("a", 32)], capacity=64)) == {"a": 32}
    assert mins(rulings(FRIDAY, quotas, [weekend("b2", 99)])) == {"b2": 24, "b1": 0}


def test_a_window_that_lowers_a_min_starts_on_time_and_still_lends():
    assert not mins(rulings(FRIDAY - 1, [A], [weekend("a", 2)]))
    assert rulings(FRIDAY, [A], [weekend("a", 2)])["a"].terms == NO_TERMS._replace(min={"gpu": 2})


@pytest.mark.parametrize("seed", range(50))
def test_mins_under_windows_never_add_up_to_more_than_their_parent_has(seed):
    rng, quotas, rooms = random.Random(seed), [], {None: 40}
    for name in map(str, range(12)):
        parent = rng.choice(list(rooms))
        rooms[name] = rng.randint(0, rooms[parent])
        rooms[parent] -= rooms[name]
        quotas.append(quota(name, rooms[name], parent=parent))
    given = [weekend(each.name, rng.randrange(60)) for each in rng.sample(quotas, 4)]
    found = (
        {None: 40} | {q.name: q.min["gpu"] for q in quotas} | mins(rulings(FRIDAY, quotas, given))
    )
    for parent, room in found.items():
        assert sum(found[each.name] for each in quotas if each.parent == parent) <= room


def test_a_schedule_follows_its_time_zone_through_a_change_of_the_clocks():
    fields = "schedule: '30 2 * * *', duration: 1h, timeZone: Europe/Berlin, min: {gpu: 1}"
    [window] = policy("a", f"{{windows: [{{{fields}, to: 2027-11-02}}]}}").windows
    starts, now = [], at("2027-10-30T00")
    while span := next_span(window, now):
        assert next_span(window, span.end - 1) == span
        starts.append(span.start)
        now = span.end
    assert starts == [at("2027-10-30T00:30"), at("2027-10-31T00:30"), at("2027-11-01T01:30")]


def borrow(history, name, start, seconds, amount):
    figure = {"gpu": amount * seconds}
    history.add(name, Span(start, start + seconds), figure, figure)


def test_the_heaviest_borrower_keeps_a_quarter_of_its_weight_until_that_is_long_ago():
    history, quotas = History(DAY, 0), [A, B, quota("c", 8), quota("big", 8, 200)]
    for name, amount in (("a", 16), ("b", 8), ("big", 16)):
        borrow(history, name, 0, DAY, amount)
    usage = at_once(history.usage(DAY, quotas, []))
    found = rulings(DAY, quotas, [], usage)
    weights = {name: each.terms.weight["gpu"] for name, each in found.items()}
    assert weights == {"a": 25, "b": 50, "big": 100}
    assert not mins(found)
    assert at_once(history.usage(10 * DAY, quotas, [])).weights == {}


def test_small_weights_keep_their_proportions():
    quotas = [quota("a", 0, 1), quota("b", 0, 3)]
    found = rulings(0, quotas, [], Usage(weights={"a": {"gpu": 71}}))
    assert [found[name].terms.weight["gpu"] for name in "ab"] == [71, 300]


def test_weights_in_force_outlive_a_restart_until_the_next_step():
    history = History(8 * HOUR, 0, {"a": {"gpu": 50}})
    assert at_once(history.usage(HOUR - 1, [A, B], [])).weights == {"a": {"gpu": 50}}
    assert at_once(history.usage(HOUR, [A, B], [])).weights == {}


@pytest.mark.parametrize("seed", range(20))
def test_under_steady_demand_weights_settle_in_a_few_steps_within_six_half_lives(seed):
    rng, history = random.Random(seed), History(8 * HOUR, 0)
    quotas = [quota(str(n), 0, rng.choice([100, 200, 500])) for n in range(rng.randint(2, 6))]
    borrow(history, "0", 0, DAY, 1000)
    seen = []
    for now in range(DAY, 9 * DAY, HOUR):
        seen.append(at_once(history.usage(now, quotas, [])).weights)
        weights = {q.name: q.max["gpu"] * seen[-1].get(q.name, {}).get("gpu", 100) for q in quotas}
        for name, weight in weights.items():
            borrow(history, name, now, HOUR, 1000 * weight // sum(weights.values()))
    assert seen[0] == {"0": {"gpu": 25}}
    assert all(each == seen[-1] for each in seen[6 * 8 :])
    assert sum(before != after for before, after in pairwise(seen)) <= 12
