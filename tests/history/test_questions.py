"""Asking the history: times, waits, bills, namesakes, and what is printed."""

import csv
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quotagate.cli.render.history import print_history
from quotagate.common.errors import InputError
from quotagate.engine.model.wording import instant
from quotagate.explain.answer import Happening
from quotagate.explain.past import Birth, Past
from quotagate.explain.subject import Subject
from quotagate.history.records import (
    HISTORY,
    Eviction,
    Shape,
    Workload,
    as_lines,
    pack,
    read_lines,
)
from quotagate.history.search import Query, find
from quotagate.history.store import OwnHistory
from quotagate.history.times import parse_span, whole_instant
from quotagate.history.waits import UsualWaits
from quotagate.policies.budgets import DAY
from quotagate.service.controllers.tenants.history import HistoryCopies
from quotagate.usage.daily import Held, Holder, Sheet, Split, day_of, start_of
from quotagate.usage.jobs import JobUse
from quotagate.usage.records import MOST_BYTES, Index, Stored
from quotagate.usage.report import Choice, Tally
from quotagate.usage.size_limit import nearly_full

GPU = "nvidia.com/gpu"
TUESDAY = start_of("2026-03-03")
NOW = TUESDAY + 2 * DAY + 3600


def job(name="train", gpus=1, waited=0, at=TUESDAY, uid="0123abcd", **fields):
    shapes = [Shape({GPU: gpus}, (), 1)]
    names = "team", "Job", name, uid, ("lab", "vision"), fields.pop("member", ""), "Succeeded"
    return Workload(*names, at, at + waited, at + waited + 60, shapes, 60, 60, **fields)


@pytest.mark.parametrize(
    ("text", "span"),
    [
        *((day, (TUESDAY, TUESDAY + DAY)) for day in ("2026-03-03", " Tuesday", "tue")),
        *((day, (NOW - 3600, NOW - 3600 + DAY)) for day in ("today", "thursday")),
        *((time, (TUESDAY + 3600,) * 2) for time in ("2026-03-03 01:00", "2026-03-03t02:00+01")),
        *((age, (TUESDAY + 3600,) * 2) for age in ("2d", "48h")),
    ],
)
def test_days_times_and_ages(text, span):
    assert parse_span(text, NOW) == span


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.text(max_size=8)
    | st.from_regex(r"\d{4}-\d\d-\d\d(T\d\d:\d\d[+-]\d\d)?|\d+[dh]", fullmatch=True)
)
def test_any_text_is_a_span_that_has_a_day_or_is_refused(text):
    try:
        start, end = parse_span(text, NOW)
    except InputError as error:
        assert "such as tuesday" in str(error)
    else:
        assert start <= end and day_of(int(start)) >= "1970"


def test_evicted_on_a_day_means_the_eviction_s_day():
    evicted = job(at=TUESDAY - 30, evictions=[Eviction(TUESDAY + 1, "Reclaimed", 1, ["p"], "")])
    monday = Query(start=TUESDAY - DAY, end=TUESDAY)
    assert monday.matches(evicted) and not monday._replace(evicted=True).matches(evicted)
    assert Query(start=TUESDAY, evicted=True).matches(evicted)


def test_a_record_of_a_later_release_is_read():
    fields = json.loads(as_lines([full := job(outcome="Failed")]))
    assert read_lines(json.dumps([*fields, "a new field"]).encode()) == [full]


def test_the_usual_wait_is_that_of_like_jobs_that_had_to_wait():
    waits = [job(gpus=3, waited=60), job(gpus=4, waited=600), job(gpus=4, waited=120)]
    others = [job(gpus=4), job(gpus=8, waited=9000), job(gpus=4, waited=9000, at=0)]
    past = UsualWaits([*waits, *others], since=TUESDAY)
    assert past.of("vision", {GPU: 4, "cpu": 1000}) == (120, 600, 3)
    assert past.of("vision", {GPU: 8}) is past.of("speech", {GPU: 4}) is None


def test_users_text_stays_text(capsys):
    nasty = job("=cmd|x", member="\x1b[2J", evictions=[Eviction(TUESDAY, "Idle", 1, [], "\x1b[2J")])
    print_history([nasty], Query(), NOW, "text")
    assert "\x1b[2J" not in capsys.readouterr().out
    print_history([nasty], Query(), NOW, "csv")
    [row] = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (row["name"], row[GPU]) == ("'=cmd|x", "1")


def test_a_namesake_s_evictions_are_not_the_present_one_s_even_within_a_second():
    eviction = Eviction(TUESDAY, "Reclaimed", 1, ["train-old00"], "")
    records = [job(uid="aaaaaaaa", at=TUESDAY - 9, evictions=[eviction]), job(uid="bbbbbbbb")]
    for birth in (Birth("bbbbbbbb-1234", TUESDAY), None):
        past = Past(Subject("Job", "train", "team"), records, birth)
        assert [(each.uid, each.evictions) for each in past.own] == [("bbbbbbbb", [])]
        events = [
            Happening("2026-03-03T00:00:00Z", pod, "Reclaimed", "", None)
            for pod in ("train-old00", "train-new00")
        ]
        assert list(map(past.is_of_namesake, events)) == [True, False]


@pytest.mark.parametrize("seed", range(10))
def test_a_bill_by_job_adds_up_whatever_the_history_lacks(seed):
    dice, path, h100 = random.Random(seed), ("vision",), "flavor.quotagate.io/h100"
    sheet = Sheet({path: {GPU: Split(3600, 7200), h100: Split(0, 3600)}}, flavors={h100: GPU})
    sheet.add_held(path, Holder("team", ""), Held({GPU: 10_800, h100: 3600}, {GPU: 360}))
    held = ({dice.choice([(), ("h100",)]): {GPU: dice.randrange(9000)}} for _ in range(seed))
    jobs = [JobUse(f"job-{n}", "team", "ada", each) for n, each in enumerate(held)]
    tally = Tally(Choice(by=("job", "flavor")), {("day", "vision"): jobs})
    tally.add("day", sheet)
    rows = [row for _, row in tally.take_rows("day")]
    sums = [
        sum(getattr(r, n) for r in rows) for n in ("guaranteed_hours", "hours", "on_node_hours")
    ]
    assert sums == pytest.approx([1, 3, 2.9], abs=1e-4)
    assert {row.job for row in rows} - {"(others)"} == {each.job for each in jobs}
    assert all(r.hours <= 2.6 for r in rows if r.job != "(others)")


def test_the_warning_counts_all_of_a_day_s_sheets():
    def index(sheets_a_day):
        titles = (f"{day_of(NOW - d * DAY)}-{n:04}" for d in range(9) for n in range(sheets_a_day))
        return Index(NOW, 1, {t: Stored(t, 1, MOST_BYTES // 200) for t in titles}, keep_days=90)

    assert nearly_full(index(2), HISTORY) is None
    assert "quotagate history --from 2026-02-25 -o csv" in nearly_full(index(6), HISTORY)


async def test_a_tenant_with_more_jobs_in_a_day_than_fit_gets_the_latest():
    dice, copies = random.Random(0), HistoryCopies(None, "home", None, 60)
    jobs = [job(dice.randbytes(100).hex(), at=TUESDAY + n) for n in range(6000)]
    copies._days = {"2026-03-03": (None, {"team": pack(as_lines(jobs))})}
    parts, since = copies._parts("team")
    own = OwnHistory({"metadata": {}, "data": {"until": str(NOW)}, "binaryData": parts})
    assert since == "2026-03-04" and await find(own, Query(), 1) == jobs[-1:]


def test_an_exports_times_are_written_as_all_others_are():
    for seconds in random.Random(0).sample(range(2**37), 500):
        assert whole_instant(seconds) == instant(seconds)
