import base64
import random

import pytest

from quotagate.cli.render.spreadsheet import spreadsheet_cell
from quotagate.common.errors import InputError
from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.objects import Flavor, Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy
from quotagate.policies.budgets import DAY
from quotagate.service.controllers.usage.finished import Finished
from quotagate.service.controllers.usage.readings import Readings
from quotagate.usage import records
from quotagate.usage.daily import MOST_GAPS, Gap, Sheet, Split, by_name, day_of, hours, rolled_up
from quotagate.usage.meter import Holding, Meter
from quotagate.usage.records import Index, LaterFormat, Stored
from quotagate.usage.report import Choice, Tally
from tests.usage.round_trip import HOUR, NOON, manifests, stored_and_read

GPU = "nvidia.com/gpu"


def restarted(meter):
    return Meter(meter.until, {day: stored_and_read(each) for day, each in meter.sheets.items()})


def totals(meter):
    return by_name(rolled_up(meter.sheets.values()))


def recall(meter, engine, name, now):
    at_once(Readings(meter).recall(engine, name, now))


def engine_running(*starts):
    engine = Engine(Policy())
    engine.set_quota(QuotaSpec("lab", {GPU: 3}, {GPU: 8}, is_parent=True))
    engine.set_quota(QuotaSpec("team", {GPU: 3}, {GPU: 8}, parent="lab"))
    for number, since in enumerate(starts):
        name, one = f"pod-{number}", {GPU: 1}
        pod = Pod(name, "ns", name, one, one, Stage.RUNNING, "node", "team", since=since)
        engine.set_pod(pod, since)
    return engine


@pytest.mark.parametrize("outage", [0, 20, 14 * HOUR])
def test_four_gpus_for_25_hours_with_a_restart_read_100_gpu_hours(outage):
    meter = Meter(NOON, {})
    at_once(Readings(meter).take(engine_running(*[NOON] * 4), {"team"}, NOON))
    meter.advance(NOON + 10 * HOUR)

    meter, back = restarted(meter), NOON + 10 * HOUR + outage
    meter.lose_sight(meter.until, back)
    recall(meter, engine_running(*[NOON] * 4), "team", back)
    meter.advance(NOON + 25 * HOUR)

    for quota in ("team", "lab"):
        assert [hours(GPU, each) for each in totals(meter)[quota][GPU]] == [75, 25]
    by_day = {d: sum(sheet.lines["lab", "team"][GPU]) for d, sheet in meter.sheets.items()}
    assert by_day == {"2026-03-01": 48 * HOUR, "2026-03-02": 52 * HOUR}
    assert sum(sheet.unknown_seconds for sheet in meter.sheets.values()) == outage


def test_a_pod_that_started_in_an_outage_counts_from_its_start():
    meter = Meter(NOON, {})
    meter.lose_sight(NOON, NOON + 100)
    recall(meter, engine_running(*[NOON - 500] * 3, NOON + 70), "team", NOON + 100)
    meter.advance(NOON + 100)
    assert totals(meter)["team"] == {GPU: Split(300, 30)}


def test_a_pod_that_finished_in_an_outage_counts_until_then_with_its_flavor():
    meter, engine, four = Meter(NOON, {}), engine_running(NOON - 500), {GPU: 4}
    engine.set_flavor(flavor := Flavor("h100", GPU, (("model", "H100"),)))
    engine.set_node(Node("big", {GPU: 8}, labels={"model": "H100"}))
    done = Pod("done", "ci", "done", four, four, Stage.SUCCEEDED, "big", "team", since=NOON - 500)
    # The watch may not have shown a pod's end yet. It counts once.
    finished = [Finished(done, NOON + 60), Finished(engine.pod("pod-0"), NOON + 100)]
    meter.lose_sight(NOON, NOON + 100)
    at_once(Readings(meter).recall(engine, "team", NOON + 100, finished))
    meter.advance(NOON + 100)
    assert totals(meter)["team"] == {GPU: Split(3 * 60 + 40, 2 * 60), flavor.key: Split(0, 240)}
    [sheet] = meter.sheets.values()
    held = {holder.namespace: each.used for holder, each in sheet.holders["lab", "team"].items()}
    assert held == {"ns": {GPU: 100}, "ci": {GPU: 240, flavor.key: 240}}
    assert sheet.flavors == {flavor.key: GPU}


def test_a_successor_whose_clock_is_behind_counts_nothing_twice():
    meter = Meter(NOON, {})
    meter.lose_sight(NOON, NOON - 60)
    recall(meter, engine_running(NOON - 500), "team", NOON - 60)
    meter.advance(NOON - 30)
    assert (meter.until, meter.sheets) == (NOON, {})
    meter.advance(NOON + 5)
    assert totals(meter)["team"] == {GPU: Split(5, 0)}


@pytest.mark.parametrize("seed", range(20))
def test_the_meter_agrees_with_counting_second_by_second(seed):
    rng, midnight = random.Random(seed), NOON + 12 * HOUR
    meter, held, expected = Meter(midnight - 100, {}), {}, {}
    for now in range(midnight - 100, midnight + 100):
        if rng.random() < 0.3:
            name, amounts = rng.choice("abc"), [rng.choice([0, 1, 7, 2**62]) for _ in "mu"]
            path = (rng.choice("pq"), name)
            held[name] = Holding(path, {"memory": amounts[0]}, {"memory": amounts[1]})
            meter.hold(held[name], now)
        if rng.random() < 0.05:
            meter.advance(now)
            meter = restarted(meter)
            for holding in held.values():
                meter.hold(holding, now)
        for path, minimum, used, _ in held.values():
            if amount := used["memory"]:
                within = min(amount, minimum["memory"])
                before = expected.get((day_of(now), path), (0, 0))
                expected[day_of(now), path] = (before[0] + within, before[1] + amount - within)
    meter.advance(midnight + 100)
    lines = {(d, p): u["memory"] for d, s in meter.sheets.items() for p, u in s.lines.items()}
    assert lines == expected


def test_a_quota_that_moved_counts_for_each_parent_while_it_was_there():
    sheet = Sheet(
        {("p", "a"): {"cpu": Split(3_600_000, 0)}, ("q", "a"): {"cpu": Split(0, 1_800_000)}}
    )
    tally = Tally(Choice())
    tally.add("day", sheet)
    found = [(row.quota, row.parent, row.hours) for _, row in tally.take_rows("day")]
    assert found == [("p", "", 1), ("a", "p", 1), ("q", "", 0.5), ("a", "q", 0.5)]


def test_ten_thousand_quotas_with_long_names_fit_in_config_maps():
    rng = random.Random(1)
    usage = {"cpu": Split(10**12, 7), "memory": Split(2**70, 2**69)}
    paths = [tuple(rng.randbytes(126).hex() for _ in range(5)) for _ in range(10_000)]
    sheet = Sheet(dict.fromkeys(paths, usage), [Gap(1, 2)])
    read = Sheet()
    for manifest in manifests(sheet):
        assert sum(map(len, manifest["binaryData"].values())) < 2**20
        records.read_part(manifest, read)
    assert read == sheet


def test_gaps_are_bounded_and_none_is_forgotten():
    sheet, gaps = Sheet(), [Gap(10 * n, 10 * n + 1) for n in range(3 * MOST_GAPS)]
    for gap in gaps:
        sheet.note_gap(gap)
    assert len(sheet.gaps) == MOST_GAPS
    assert all(any(a <= start and end <= b for a, b in sheet.gaps) for start, end in gaps)


def test_the_oldest_days_go_by_age_or_by_size():
    days = [day_of(NOON - back * DAY) for back in range(10)]
    index = Index(NOON, days={day: Stored(day, 1, 100) for day in days})
    assert list(index.trimmed(3).days) == days[:3]
    assert list(index.trimmed(400, most_bytes=450).days) == days[:4]
    assert list(index.trimmed(400, most_bytes=1).days) == days[:1]


def test_a_part_in_format_1_stays_readable():
    # Written by release 0.1.0.
    data = (
        "H4sIAAAAAAAAA6tWysnMSy1WsoquVipILMkAMpQKlHSUEpVidZRKixPTU5Ws"
        "qpWSC0qBEqY65rG1tUDx9MQCkI5oQx2j2NhaAPIulgtDAAAA"
    )
    manifest = {"metadata": {"annotations": {"quotagate.io/format": "1"}}}
    sheet = Sheet()
    records.read_part(manifest | {"binaryData": {"part.json.gz": data}}, sheet)
    assert sheet == Sheet({("p", "a"): {"cpu": Split(5, 7)}}, [Gap(1, 2)])


@pytest.mark.parametrize("data", [b"", b"junk", records.pack(Sheet())[0][:-9]])
def test_a_damaged_part_is_named(data):
    [manifest] = manifests(Sheet())
    manifest["binaryData"]["part.json.gz"] = base64.b64encode(data).decode()
    with pytest.raises(InputError, match=r"ConfigMap home/quotagate-usage-day-0: .* is damaged"):
        records.read_part(manifest, Sheet())


def test_a_later_format_is_refused():
    manifest = records.index_manifest(Index(0), "home")
    manifest["metadata"]["annotations"]["quotagate.io/format"] = "2"
    with pytest.raises(LaterFormat, match="has format '2'"):
        records.read_index(manifest)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1"])
def test_no_csv_cell_is_a_formula(text):
    assert spreadsheet_cell(text) == f"'{text}"
    assert spreadsheet_cell(f"a{text}") == f"a{text}"
