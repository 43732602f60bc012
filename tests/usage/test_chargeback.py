import random

import pytest

from quotagate.common.errors import InputError
from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.objects import Flavor, Node, Pod, QuotaSpec, SharedClaim, Stage
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.terms import Terms
from quotagate.service.controllers.usage import readings
from quotagate.service.controllers.usage.readings import Readings
from quotagate.usage import records
from quotagate.usage.daily import OTHERS, Held, Holder, Sheet, Split, start_of
from quotagate.usage.meter import Meter
from quotagate.usage.prices import Price, Prices, read_prices
from quotagate.usage.report import BREAKDOWNS, Choice, Tally
from tests.usage.round_trip import stored_and_read

GPU, H100, A100 = "nvidia.com/gpu", "flavor.quotagate.io/h100", "flavor.quotagate.io/a100"
HOUR = 3600
DAY = "2026-03-01"
START = start_of(DAY)
TEAM = ("lab", "team")


def rows(sheet, *fields, **choice):
    tally = Tally(Choice(**choice))
    tally.add(DAY, stored_and_read(sheet))
    return [tuple(getattr(row, name) for name in fields) for _, row in tally.take_rows(DAY)]


class Team:
    def __init__(self):
        self.engine, self.meter = Engine(Policy()), Meter(START, {})
        self.readings = Readings(self.meter)
        self.readings.follow({"lab": Terms(members_by="user")})
        self.engine.set_quota(QuotaSpec("lab", {GPU: 2}, {GPU: 99}, is_parent=True))
        self.engine.set_quota(QuotaSpec("team", {GPU: 2}, {GPU: 99}, parent="lab"))

    def pod(self, name, namespace, user, gpus, node="node"):
        size, stage = {GPU: gpus}, Stage.RUNNING if node else Stage.RELEASED
        pod = Pod(name, namespace, name, size, size, stage, node, "team", labels={"user": user})
        self.engine.set_pod(pod._replace(since=START if node else None), START)

    def read(self, seconds, *changed):
        at_once(self.readings.take(self.engine, set(changed), START + seconds))

    def sheet(self, seconds):
        self.meter.advance(START + seconds)
        return self.meter.sheets[DAY]


def test_hours_go_to_each_namespace_and_member_and_a_pod_without_a_node_is_told_apart():
    team = Team()
    team.pod("a", "dev", "ann", 1)
    team.pod("b", "prod", "bob", 3, node=None)
    team.read(0, "team")
    team.pod("b", "prod", "bob", 3)
    team.read(HOUR)
    fields = ("namespace", "member", "guaranteed_hours", "hours", "on_node_hours")
    assert rows(team.sheet(2 * HOUR), *fields, by=BREAKDOWNS, leaves=True) == [
        ("dev", "ann", 1, 2, 2),
        ("prod", "bob", 3, 6, 3),
    ]
    assert rows(team.sheet(2 * HOUR), "quota", "hours") == [("lab", 8), ("team", 8)]


def test_pods_that_ran_through_an_outage_keep_their_namespaces():
    team = Team()
    team.pod("a", "dev", "ann", 1)
    team.pod("b", "prod", "bob", 3)
    team.meter.lose_sight(START, START + HOUR)
    at_once(team.readings.recall(team.engine, "team", START + HOUR))
    found = rows(team.sheet(2 * HOUR), "namespace", "hours", by=["namespace"], leaves=True)
    assert found == [("dev", 2), ("prod", 6)]


def test_where_too_many_pods_change_the_total_is_exact_and_the_holders_catch_up(monkeypatch):
    monkeypatch.setattr(readings, "PODS_A_SECOND", 2)
    team = Team()
    for number in range(6):
        team.pod(f"a{number}", "dev", "ann", 1)
    team.read(0, "team")
    team.pod("b", "prod", "bob", 6)
    team.read(1, "team")
    for second in range(2, 5):
        team.read(second)
    holders = team.sheet(10).holders[TEAM]
    assert {key.member: held.used[GPU] for key, held in holders.items()} == {"ann": 72, "bob": 42}
    assert sum(team.sheet(10).lines[TEAM][GPU]) == 6 + 9 * 12


def hours_by_member(team, seconds):
    return rows(team.sheet(seconds), "member", "hours", "on_node_hours", by=["member"], leaves=True)


def ann_s_pod(gpus, **fields):
    size = {GPU: gpus} if gpus else {}
    return Pod("p", "dev", "p", size, size, quota="team", labels={"user": "ann"}, **fields)


def test_a_pod_that_is_admitted_and_not_yet_stored_has_its_member():
    team = Team()
    team.engine.set_node(Node("node", {GPU: 8}))
    list(team.engine.decide(START))
    assert team.engine.reserve(ann_s_pod(2, stage=Stage.GATED), START)
    team.read(0, "team")
    assert hours_by_member(team, HOUR) == [("ann", 2, 0)]


def test_a_shared_claim_is_billed_to_the_member_whose_pod_bears_it():
    team = Team()
    team.pod("b", "prod", "bob", 1)
    claims = (SharedClaim("dev/claim", {GPU: 3}, {GPU: 3}),)
    team.engine.set_pod(ann_s_pod(0, stage=Stage.RUNNING, node="node", shared_claims=claims), START)
    team.read(0, "team")
    assert hours_by_member(team, HOUR) == [("ann", 3, 3), ("bob", 1, 1)]


def test_a_pod_that_starts_during_a_reading_has_its_member():
    team = Team()
    cores = {"cpu": 1}
    team.engine.set_pod(Pod("c", "dev", "c", cores, cores, Stage.RUNNING, "node", "team"), START)
    reading = team.readings.take(team.engine, {"team"}, START)
    next(reading)
    team.pod("a", "dev", "ann", 2)
    at_once(reading)
    assert team.sheet(HOUR).holders[TEAM][Holder("dev", "ann")].used == {GPU: 2 * HOUR}


def flavored():
    usage = {GPU: Split(5 * HOUR, 5 * HOUR), H100: Split(0, 4 * HOUR), A100: Split(0, 5 * HOUR)}
    sheet = Sheet(
        {TEAM: usage | {"memory": Split(2**31 * HOUR, 0)}}, flavors={H100: GPU, A100: GPU}
    )
    sheet.add_held(TEAM, Holder("dev", ""), Held({GPU: 4, H100: 4}, {GPU: 1, H100: 1}), HOUR)
    sheet.add_held(TEAM, Holder("prod", ""), Held({GPU: 6, A100: 5, "memory": 2**31}, {}), HOUR)
    return sheet


def test_a_flavor_is_a_part_of_its_resource_and_is_never_counted_twice():
    fields = ("flavor", "hours", "on_node_hours")
    found = rows(flavored(), *fields, by=["flavor"], leaves=True, resources=[GPU])
    assert found == [("", 1, 1), ("a100", 5, 5), ("h100", 4, 3)]
    assert rows(flavored(), "resource", leaves=True) == [("memory",), (GPU,)]
    assert rows(flavored(), "hours", leaves=True, resources=[H100]) == [(4,)]
    assert rows(flavored(), "hours", leaves=True, resources=["h100"]) == [(4,)]


def test_a_flavors_price_wins_over_its_resources_and_memory_is_priced_by_the_gib():
    prices = Prices({GPU: Price(2, 2), H100: Price(10, 4), "memory": Price(0.5, 0.5)})
    assert rows(flavored(), "cost", leaves=True, prices=prices) == [(1,), (2 * 10 + 2 * 4 + 6 * 2,)]
    on_node = prices._replace(on_node_only=True)
    assert rows(flavored(), "cost", leaves=True, prices=on_node)[1] == (28 * 3 / 4 + 6 * 2,)
    assert rows(flavored(), "cost", leaves=True, prices=Prices({GPU: Price(1, 1)}))[0] == (None,)


@pytest.mark.parametrize("seed", range(30))
def test_any_breakdown_adds_up_to_the_quotas_own_figures(seed):
    rng = random.Random(seed)

    def amounts():
        return {name: rng.randrange(1, 9) * HOUR * 1000 for name in (GPU, H100, A100)}

    usage = {name: Split(n, rng.randrange(9) * HOUR * 1000) for name, n in amounts().items()}
    sheet = Sheet({TEAM: usage}, flavors={H100: GPU, A100: GPU})
    for number in range(rng.randrange(4)):
        sheet.add_held(TEAM, Holder(f"n{number}", "m"), Held(amounts(), amounts()))
    fields = ("guaranteed_hours", "borrowed_hours", "on_node_hours")
    found = rows(sheet, *fields, by=BREAKDOWNS, leaves=True)
    assert all(figure >= 0 for row in found for figure in row)
    sums = [sum(column) for column in zip(*found, strict=True)]
    assert sums[:2] == pytest.approx([n / HOUR for n in usage[GPU]], abs=1e-4)


def test_hours_that_were_stored_with_no_breakdown_have_no_namespace():
    sheet = flavored()
    sheet.lines[TEAM][GPU] = Split(5 * HOUR, 7 * HOUR)
    found = rows(sheet, "namespace", "hours", by=["namespace"], leaves=True, resources=[GPU])
    assert found == [("", 2), ("dev", 4), ("prod", 6)]


def test_a_flood_of_members_and_namespaces_keeps_every_hour_in_bounded_room():
    rng, sheet, count = random.Random(0), Sheet(), 20_000
    for number in range(count):
        path = (f"team-{number % 7}",)
        namespace = "busy" if number < count / 2 else rng.randbytes(31).hex()
        sheet.lines[path] = {GPU: Split(count, 0)}
        sheet.add_held(path, Holder(namespace, rng.randbytes(31).hex()), Held({GPU: 1}, {}))
    holders = stored_and_read(sheet).holders
    assert sum(held.used[GPU] for each in holders.values() for held in each.values()) == count
    assert {Holder("busy", OTHERS), Holder(OTHERS, OTHERS)} <= holders["team-0",].keys()
    assert sum(map(len, records.pack(sheet))) < 300_000


def test_a_price_list_is_read_as_people_save_it(tmp_path):
    text = "currency: €\ncharge: on-node\nprices:\n  cpu: '0.5'\n"
    text += f"  {H100}: {{guaranteed: 4, borrowed: 2.50}}\n"
    (path := tmp_path / "prices.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    expected = Prices({"cpu": Price(0.5, 0.5), H100: Price(4, 2.5)}, "€", True)
    assert read_prices(str(path), pytest.fail) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one map"),
        ("cpu: 1", "under `prices:`"),
        ("prices: {gpu: 1}", "prices: gpu: it is not a resource"),
        ("prices: {cpu: $1}", "with no currency"),
        ("prices: {cpu: '1,5'}", "write it like 2.50"),
        ("prices: {cpu: -1}", "not a price"),
        ("prices: {cpu: .inf}", "not a price"),
        ("prices: {cpu: {borrowed: 1}}", "both `guaranteed` and `borrowed`"),
        ("prices: {cpu: 1}\ncharge: [bound]", "neither released nor on-node"),
    ],
)
def test_a_bad_price_list_is_refused_with_the_cause(tmp_path, text, message):
    (path := tmp_path / "prices.yaml").write_text(text)
    with pytest.raises(InputError, match=f"prices.yaml: .*{message}"):
        read_prices(str(path), pytest.fail)


def test_a_pod_on_a_flavors_node_is_recorded_under_that_flavor():
    team = Team()
    team.engine.set_flavor(Flavor("h100", GPU, (("model", "h100"),)))
    team.engine.set_node(Node("fast", {GPU: 8}, labels={"model": "h100"}))
    team.engine.set_node(Node("node", {GPU: 8}))
    team.pod("a", "dev", "ann", 1, node="fast")
    team.pod("b", "prod", "bob", 3)
    team.read(0, "team")
    found = rows(team.sheet(HOUR), "namespace", "flavor", "hours", by=BREAKDOWNS, leaves=True)
    assert found == [("dev", "h100", 1), ("prod", "", 3)]


@pytest.mark.parametrize(
    ("plain", "a100", "guaranteed"),
    [(32, 32, [32, 0]), (40, 32, [32, 8]), (24, 0, [16, 8]), (16, 32, [16, 0]), (0, 0, [0, 0])],
)
def test_guaranteed_hours_go_first_to_the_flavor_whose_min_covers_them(plain, a100, guaranteed):
    def split(within_min, used):
        return Split(within_min * HOUR, (used - within_min) * HOUR)

    usage = {GPU: split(plain, 48), A100: split(a100, 32), H100: split(0, 16)}
    sheet = Sheet({TEAM: usage}, flavors={A100: GPU, H100: GPU})
    found = rows(sheet, "flavor", "guaranteed_hours", by=["flavor"], leaves=True)
    assert found == list(zip(("a100", "h100"), guaranteed, strict=True))


def test_slices_are_billed_once_as_parts_of_gpus():
    mig, sheet = "nvidia.com/mig-3g.40gb", Sheet()
    sheet.lines[TEAM] = {GPU: Split(HOUR, 0), mig: Split(0, 2 * HOUR)}
    # Without holders it is of a release whose GPUs had no slices in them.
    assert rows(sheet, "resource", leaves=True) == [(GPU,), (mig,)]
    sheet.add_held(TEAM, Holder("dev", ""), Held({GPU: 1, mig: 2}, {}), HOUR)
    assert rows(sheet, "resource", "hours", leaves=True) == [(GPU, 1)]
    assert rows(sheet, "resource", "hours", leaves=True, resources=[mig]) == [(mig, 2)]
    prices = Prices({mig: Price(3, 3)})
    assert rows(sheet, "cost", leaves=True, prices=prices) == [(None,), (6,)]
