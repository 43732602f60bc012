import random

import pytest

from quotagate.api.policies.checks import conflicts, overlaps
from quotagate.api.policies.policy import read_policy
from quotagate.api.policies.status import budget_status, read_percents, read_spent
from quotagate.common.errors import InputError
from quotagate.common.steps import at_once
from quotagate.engine.model.objects import Flavor
from quotagate.engine.model.policy import Policy
from quotagate.policies.model import NO_USAGE, Balance, Budget, Span, Window
from quotagate.policies.rulings import Facts, rule
from tests.policies.making import HOUR, at, policy, quota, rulings

NOW = at("2027-01-01T00:00")


def test_every_field_is_read():
    found = policy(
        "a",
        """{state: Paused, lendingLimit: {gpu: 4}, maxRunTime: 8h, reclaimDelay: 0s,
        priority: 7, keepBudgets: true, minRunTime: 10m, idle: {after: 30m, below: 2.5},
        members: {by: example.com/user, max: {gpu: 8}},
        budget: {period: week, hours: {gpu: 1k, cpu: 0.5, memory: 1Gi}, whenSpent: Stop},
        windows: [{from: 2027-01-08T18:00:00Z, to: "2027-01-11 09:00", timeZone: Europe/Berlin,
                   min: {gpu: 32}}]}""",
    )
    limits = {"gpu": 1000 * HOUR, "cpu": 500 * HOUR, "memory": 2**30 * HOUR}
    assert found[2:] == (
        *("Paused", {"gpu": 4}, Budget("week", limits, stops_all=True)),
        *("example.com/user", {"gpu": 8}, 8 * HOUR, 0, 600),
        (Window({"gpu": 32}, at("2027-01-08T18:00"), at("2027-01-11T08:00")),),
        True,
        7,
        (1800, 2.5),
        None,
    )


def window(fields):
    return f"{{windows: [{{min: {{gpu: 1}}, {fields}}}]}}"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{state: paused}", "spec.state: .* did you mean Paused"),
        ("{lendinglimit: {gpu: 1}}", "spec: 'lendinglimit' is not a field; did you mean lendingL"),
        ("{lendingLimit: {gpu: -1}}", "spec.lendingLimit: gpu: -1 is below zero"),
        ("{budget: {hours: {gpu: 1}}}", "spec.budget.period: it is missing"),
        ("{budget: {period: monthly, hours: {gpu: 1}}}", "did you mean month"),
        ("{budget: {period: day, hours: {}}}", "spec.budget.hours: it names no resource"),
        ("{budget: {period: day, hours: {gpu: '1,000'}}}", "spec.budget.hours: gpu: .*no commas"),
        ("{members: {by: 'a b'}}", "spec.members.by: .* key of a pod label"),
        ("{maxRunTime: 2d}", "spec.maxRunTime: .* write 48h"),
        ("{maxRunTime: 0s}", "leave it out for no limit"),
        ("{reclaimDelay: 30}", "it needs a unit"),
        ("{windows: {min: {gpu: 1}}}", "spec.windows: it must be a list"),
        (f"{{windows: [{'{},' * 17}]}}", "the limit is 16"),
        (window("from: 2027-01-02T00:00:00Z"), r"spec.windows\[0\].to: it is missing"),
        (window("from: 2027-01-02, to: 2027-01-03"), "from: .* has no time zone"),
        (window("from: 2027-01-02, to: 2027-01-02, timeZone: UTC"), "to: it must be later"),
        (window("from: Friday, to: Monday"), "from: 'Friday' is not a time"),
        (window("schedule: '0 18 * * FRI'"), "duration: it is missing"),
        (window("duration: 1h"), "duration: it needs a schedule"),
        (window("schedule: '0 25 * * *', duration: 1h"), "schedule: .* bad hour"),
        (window("schedule: '0 0 18 * * 5', duration: 1h"), "five fields"),
        (window("schedule: '0 1 * * *', duration: 1h, timeZone: Berlin"), "is not a time zone"),
    ],
)
def test_a_malformed_policy_is_refused_with_the_field_and_the_cause(spec, message):
    with pytest.raises(InputError, match=message):
        policy("a", spec)


_ODD = [None, True, -1, 1e99, "", "x", "1h", "\0", "Europe", "/", [], [[]], {}, {"gpu": []}]
_ODD += ["* * * * *", "0 0 31 2 *", "1/0 ² * * 8#9", "0001-01-01T00:00Z", "2199-12-31T00:00Z"]


@pytest.mark.parametrize("seed", range(20))
def test_any_value_in_any_field_is_refused_or_gives_a_ruling(seed):
    rng = random.Random(seed)
    for _ in range(25):
        opening = {"schedule": "0 1 1 * *", "duration": "1h", "timeZone": "UTC", "min": {"gpu": 1}}
        opening |= dict.fromkeys(("from", "to", "leadTime"))
        budget = {"period": "day", "hours": {"gpu": 0}, "whenSpent": "Stop"}
        members = {"by": "namespace", "max": {}}
        spec = {"state": "Open", "budget": budget, "members": members, "windows": [opening]}
        spec |= dict.fromkeys(("maxRunTime", "lendingLimit"))
        part = rng.choice([opening, opening, budget, members, spec])
        part[rng.choice(sorted(part))] = rng.choice(_ODD)
        try:
            found = read_policy({"metadata": {"name": "a"}, "spec": spec}, {})
        except InputError as error:
            assert str(error).startswith("spec")
        else:
            assert rulings(NOW, [quota("a", 1)], [found])["a"].until > NOW


_WEEKEND = "{schedule: '0 18 * * FRI', duration: 62h, min: {gpu: 1}}"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("schedule: '0 8 * * MON', duration: 1h, min: {gpu: 1}", None),
        ("schedule: '0 7 * * MON', duration: 1h, min: {cpu: 1}", None),
        ("schedule: '0 7 * * MON', duration: 1h, min: {gpu: 1}", "both open at 2027-01-04T07"),
        ("schedule: '0 9 * * MON', duration: 1h, timeZone: Europe/Berlin, min: {gpu: 1}", "03-29"),
        ("schedule: '0 0 * * *', duration: 25h, min: {cpu: 1}", r"[1] opens again"),
        ("from: 2031-01-04T00:00Z, to: 2031-01-05T00:00Z, min: {gpu: 1}", "2031-01-04"),
        ("from: 2020-01-01T00:00Z, to: 2026-01-01T00:00Z, min: {gpu: 1}", None),
    ],
)
def test_windows_that_will_overlap_are_found(other, message):
    found = overlaps(policy("a", f"{{windows: [{_WEEKEND}, {{{other}}}]}}"), NOW)
    assert [message in each.message for each in found] == [True] * bool(message)


def test_a_policy_that_does_not_suit_its_quota_says_why():
    quotas = {"lab": quota("lab", 8, is_parent=True), "a": quota("a", 4, parent="lab")}
    wide = "{windows: [{schedule: '0 0 * * *', duration: 1h, min: {gpu: 9}}]}"
    for given, message in (
        (policy("b", "{}"), "no ElasticQuota has this name"),
        (policy("a", "{}", "elsewhere"), "metadata.namespace"),
        (policy("koordinator-default-quota", "{}"), "reserved"),
        (policy("a", "{lendingLimit: {gpus: 1}}"), "does not name gpus; did you mean gpu?"),
        (policy("a", wide), "above the min of its parent lab, so it gets only 8"),
    ):
        assert [
            message in each.message for each in conflicts(given, quotas.get, lambda _: (), 0)
        ] == [True]
    assert not conflicts(
        policy("a", "{lendingLimit: {flavor.quotagate.io/x: 1}}"), quotas.get, lambda _: (), 0
    )


def test_what_the_leader_writes_is_read_back_exactly_and_damage_reads_as_nothing():
    used = {"cpu": 3_600_001, "gpu": 359_999, "memory": 2**45 + 1}
    balance = Balance(Budget("day", used), Span(NOW, NOW + 24 * HOUR), used)
    assert read_spent({"budget": budget_status(balance)}) == (balance.period, used)
    assert read_spent({"budget": {"since": 1}}) is None
    for text in ("{", '{"gpu": 400}', '{"gpu": 0}'):
        assert not read_percents({"quotagate.io/weight-percent": text})


@pytest.mark.parametrize(("hours", "is_covered"), [(62, True), (70, True), (24, False)])
def test_a_parents_window_covers_its_childs_while_it_is_open(hours, is_covered):
    def weekend(name, hours):
        times = f"schedule: '0 18 * * FRI', duration: {hours}h"
        return policy(name, f"{{windows: [{{min: {{gpu: 32}}, {times}}}]}}")

    quotas = {"lab": quota("lab", 8, is_parent=True), "a": quota("a", 8, parent="lab")}
    found = conflicts(weekend("a", 62), quotas.get, lambda _: weekend("lab", hours).windows, 0)
    assert [each.rule for each in found] == ([] if is_covered else ["policy-window-too-large"])


def test_a_flavors_window_gets_no_more_than_the_max_of_its_resource():
    h100, spec = Flavor("h100", "gpu", ()), quota("a", 4, 16)
    times = "from: 2027-01-01T00:00Z, to: 2027-02-01T00:00Z"
    given = policy("a", f"{{windows: [{{{times}, min: {{{h100.key}: 32}}}}]}}")
    (found,) = conflicts(given, {"a": spec}.get, lambda _: (), 0, [h100])
    assert found.message.endswith("is above the quota's max, so it gets only 16")
    facts = Facts({"a": spec}, lambda _: {"gpu": 64, h100.key: 64}, Policy(), {h100.key: "gpu"})
    rulings = at_once(rule(at("2027-01-15T00:00"), facts, [given], NO_USAGE))
    assert rulings["a"].terms.min == {h100.key: 16}
