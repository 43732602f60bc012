import json
import random
import subprocess
import sys
from html.parser import HTMLParser

import pytest
import yaml

from tests.support.commands import run, saved
from tests.support.manifests.written import quota
from tests.support.paths import ROOT
from tests.support.shared_data import shared_path

EXAMPLE = ROOT / "examples" / "simulate"
HEADER = "name,quota,submit,duration,cpu,priority,gang"
HOUR = 3600


@pytest.fixture
def simulate(tmp_path):
    """Rows are (name, quota, submit, duration, cpu[, priority[, gang]])."""

    def command(rows, *flags, cpu=4, quotas=None):
        lines = [",".join(map(str, [*row, "", ""][:7])) for row in rows]
        tree = saved(tmp_path / "q.json", quotas or [quota("a", 2, 4), quota("b", 2, 4)])
        options = ("--quotas", tree, "--capacity", f"cpu={cpu}", *flags)
        return run("simulate", "-", *options, given="\n".join([HEADER, *lines]))

    return command


@pytest.fixture
def figures(simulate):
    def command(rows, *flags, **options):
        result = simulate(rows, "-o", "json", *flags, **options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return command


def test_a_pod_that_ends_frees_its_room_before_one_submitted_then_asks(figures):
    answer = figures([("early", "a", 0, HOUR, 4), ("late", "b", HOUR, HOUR, 4)])
    assert (answer["pods"], answer["waited"], answer["evictions"]) == (2, 0, 0)
    assert answer["resource_hours"] == {"cpu": 8}
    assert answer["utilisation"] == {"cpu": 1}


BORROWING = [*((f"b{n}", "b", 0, 4 * HOUR, 2) for n in range(2)), ("a", "a", HOUR - 30, HOUR, 2)]


def test_an_evicted_pod_comes_back_and_starts_over(figures):
    answer = figures(BORROWING)
    assert (answer["waited"], answer["evictions"], answer["never_finished"]) == (1, 1, 0)
    assert answer["quotas"]["a"]["wait_seconds"]["worst"] == 30
    assert answer["quotas"]["b"]["wait_seconds"] == {"median": 0, "p95": HOUR, "worst": HOUR}
    assert (answer["resource_hours"], answer["lost_hours"]) == ({"cpu": 18}, {"cpu": 2})
    # Within the four hours: 8 of one pod, 2 of the owner, and 4 of the second attempt.
    assert answer["utilisation"] == {"cpu": 14 / 16}


def test_fixed_quotas_lend_nothing(figures):
    fixed = figures(BORROWING)["fixed"]
    assert (fixed["waited"], fixed["evictions"]) == (1, 0)
    assert fixed["quotas"]["b"]["wait_seconds"]["worst"] == 4 * HOUR


def test_fixed_quotas_divide_all_the_capacity_unless_held_to_min(figures):
    assert figures(BORROWING, cpu=8)["fixed"]["waited"] == 0
    assert figures(BORROWING, "--fixed", "min", cpu=8)["fixed"]["waited"] == 1
    assert "fixed" not in figures(BORROWING, "--fixed", "none")


def test_settings_reach_the_engine(figures):
    answer = figures(BORROWING, "--reclaim", "off")
    assert (answer["evictions"], answer["wait_seconds"]["worst"]) == (0, 3 * HOUR + 30)


def test_a_higher_priority_displaces_its_own_quotas_pod(figures):
    answer = figures([("low", "a", 0, HOUR, 4), ("high", "a", 60, 10, 4, 100)])
    assert (answer["evictions"], answer["wait_seconds"]["median"]) == (1, 10)


def test_a_gang_starts_together(figures):
    rows = [("x", "a", 0, 100, 2), ("g0", "a", 1, 10, 2, 0, "g"), ("g1", "a", 1, 20, 2, 0, "g")]
    assert figures(rows)["wait_seconds"] == {"median": 99, "p95": 99, "worst": 99}


def test_a_pod_that_can_never_start_is_counted_and_named(simulate):
    result = simulate([("ok", "a", 0, 10, 1), ("huge", "a", 0, 10, 5)], "-o", "json")
    answer = json.loads(result.stdout)
    assert (answer["waited"], answer["never_finished"]) == (1, 1)
    assert answer["wait_seconds"]["worst"] is None
    assert "huge, on line 3" in result.stderr


@pytest.mark.parametrize("seed", range(8))
def test_all_work_gets_done_once_however_tight_the_capacity(figures, seed):
    rng = random.Random(seed)
    rows = [
        (
            *(f"p{n}", "ab"[n // 2 % 2], rng.randrange(2000), rng.randrange(1, 900)),
            *(rng.randint(1, 2), rng.choice((0, 0, 5)), f"g{n // 2}" if n < 12 else ""),
        )
        for n in range(50)
    ]
    answer = figures(rows, "--fixed", "none")
    assert answer["never_finished"] == 0
    assert answer["waited"] > 0
    assert answer["resource_hours"]["cpu"] == pytest.approx(sum(r[3] * r[4] for r in rows) / HOUR)
    assert 0 < answer["utilisation"]["cpu"] <= 1


TURNS = [("a", "a", 0, 100, 4), ("b", "b", 100, 100, 4)]


def test_the_search_finds_the_least_capacity_for_each_kind_of_quota(figures):
    answer = figures(TURNS, "--wait-target", "worst=0s", cpu=100)
    assert answer["least_capacity"] == {"cpu": 4000}
    assert answer["fixed"]["least_capacity"] == {"cpu": 8000}


def test_a_looser_target_needs_less(figures):
    rows = [(f"p{n}", "a", 0, 100, 1) for n in range(4)]
    assert figures(rows, "--wait-target", "100s")["least_capacity"] == {"cpu": 2000}
    assert figures(rows, "--wait-target", "median=0s")["least_capacity"] == {"cpu": 2000}
    assert figures(rows, "--wait-target", "99s")["least_capacity"] == {"cpu": 4000}


def test_a_target_that_max_rules_out_is_a_finding(simulate):
    result = simulate([(f"p{n}", "a", 0, 100, 4) for n in range(2)], "--wait-target", "1s")
    assert result.exit_code == 1
    assert "none up to" in result.stdout


def test_proposed_quotas_keep_the_tree_and_pass_validate(figures, tmp_path):
    tree = [quota("org", 1, 9, is_parent="true"), *(quota(n, 0, 9, parent="org") for n in "ab")]
    path = tmp_path / "proposed.yaml"
    assert figures(TURNS, "--propose", path, quotas=tree)["proposed"]["waited"] == 0
    proposed = {q["metadata"]["name"]: q["spec"] for q in yaml.safe_load_all(path.read_text())}
    assert proposed["a"] == {"min": {"cpu": "2"}, "max": {"cpu": "4"}}
    assert proposed["org"] == {"min": {"cpu": "4"}, "max": {"cpu": "4"}}
    assert run("validate", path).exit_code == 0


def test_quotas_are_proposed_from_a_trace_alone_within_the_capacity(tmp_path):
    path = tmp_path / "proposed.yaml"
    result = run("simulate", EXAMPLE / "trace.csv", "--propose", path, "--capacity", "cpu=40")
    assert result.exit_code == 0, result.output
    mins = [int(each["spec"]["min"]["cpu"]) for each in yaml.safe_load_all(path.read_text())]
    assert len(mins) == 4
    assert 36 <= sum(mins) <= 40
    assert run("validate", path).exit_code == 0


def test_the_report_is_self_contained_and_keeps_text_as_text(simulate, tmp_path):
    path, tags = tmp_path / "report.html", []
    simulate(BORROWING, "--report", path, "--note", "<script>x</script>", "--wait-target", "1h")
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := path.read_text())
    assert sum(tag == "svg" for tag, _ in tags) == 4
    assert not [t for t, has in tags if t == "script" or "src" in has]
    assert all(has["href"].startswith("#") for _, has in tags if "href" in has)
    assert "&lt;script&gt;" in page
    assert "Least capacity for a p95 wait of at most 1h" in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--wait-target", "p99=1m"), "'p99' is not one of median, p95, worst"),
        (("--wait-target", "60"), "needs a unit"),
        (("--wait-target", "1m", "--vary", "cpus"), "did you mean cpu?"),
        (("--report", "no/such/report.html"), "there is no folder"),
    ],
)
def test_bad_flags_are_refused_before_any_replay(simulate, flags, message):
    result = simulate(TURNS, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_an_input_is_never_overwritten(simulate, tmp_path):
    assert "would be overwritten" in simulate(TURNS, "--propose", tmp_path / "q.json").stderr


def test_an_unknown_quota_is_refused_with_its_line(simulate):
    result = simulate([*TURNS, ("p", "aa", 0, 1, 1)])
    assert result.exit_code == 2
    assert "line 4: no quota is named 'aa'; did you mean a?" in result.stderr


def test_the_example_is_what_its_script_makes():
    made = subprocess.check_output([sys.executable, EXAMPLE / "make_trace.py"], text=True)
    assert made == (EXAMPLE / "trace.csv").read_text()


def test_a_production_month_at_its_peak_capacity_has_no_wait():
    """Alibaba's cluster-trace-gpu-v2025."""
    trace, quotas = (shared_path(f"traces/services{end}") for end in (".csv", "-quotas.yaml"))
    capacity = "cpu=422100,memory=2208851968Mi,nvidia.com/gpu=3414"
    flags = ("--capacity", capacity, "--fixed", "none", "-o", "json")
    answer = json.loads(run("simulate", trace, "--quotas", quotas, *flags).stdout)
    assert (answer["pods"], answer["waited"], answer["evictions"]) == (23871, 0, 0)
    assert round(answer["resource_hours"]["nvidia.com/gpu"]) == 2376668
