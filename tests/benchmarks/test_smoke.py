"""`make bench` at a tiny size. Counts are checked, and times never are."""

import pstats

from click.testing import CliRunner

from benchmarks import (
    commands,
    engine,
    every_gpu,
    hardware,
    history,
    inputs,
    jobs,
    policies,
    pressure,
)
from benchmarks.__main__ import main
from benchmarks.cluster import busy_cluster, full_cluster, room_to_spare
from benchmarks.cluster.contenders import QUOTAGATE
from benchmarks.cluster.workload import SMOKE
from benchmarks.full_size import run as full_size
from benchmarks.full_size.objects import Scale
from benchmarks.report import Spread
from tests.support.commands import run


def test_a_ratio_is_taken_round_by_round():
    assert (Spread([1, 4, 9]) / Spread([2, 2, 9])).show(1) == "1.0 (0.5 to 2.0)"


def test_the_engine_part_gives_every_row():
    assert [len(table.rows) for table in engine.measure(shrink=250)] == [5, 3]


def test_parts_of_cards_keep_the_fast_path():
    assert [row[3] for row in every_gpu.measure((10,), pods=20)[0].rows] == ["100%"] * 3


def test_the_pressure_part_gives_every_row():
    assert len(pressure.measure(shrink=100)[0].rows) == 5


def test_the_policies_part_measures_a_flat_and_a_nested_tree():
    (table,) = policies.measure(leaves=20, rounds=1, pods=50)
    assert len(table.rows) == 2


def test_the_gang_of_the_hardware_part_gets_its_rack():
    spent, longest = hardware.gang_reclaim(64, 2, in_one_rack=True, rounds=1)
    assert 0 < longest < spent


def test_the_history_part_finds_the_oldest_job_and_exports_all(monkeypatch):
    monkeypatch.setattr(history, "_QUESTIONS", [history._QUESTIONS[1], ("-o", "csv")])
    (table,) = history.measure(rounds=1, jobs_a_day=30, days=12)
    assert [row[1] for row in table.rows] == ["2", "361"]


def test_the_start_up_part_runs_both_commands():
    result = CliRunner().invoke(main, ["start-up", "--rounds", "1"], catch_exceptions=False)
    assert result.stdout.count("| `quotagate ") == 2


def test_the_full_size_part_does_every_job():
    (table,) = full_size.measure(Scale(nodes=15, quotas=30))
    assert table.title.startswith("450 pods of 7.") and len(table.rows) == 8


def test_the_burst_counts_a_create_a_bind_and_an_event_for_each_pod():
    _, costs, _ = room_to_spare.measure(SMOKE, rounds=1, contenders=[QUOTAGATE])
    assert round(float(costs.rows[0][1])) == 3


def test_the_jobs_part_counts_no_read_for_a_pod_of_a_job():
    memory, fast_path = jobs.measure(SMOKE, rounds=1, jobs=100)
    assert memory.rows[0][0] == "100"
    assert [row[3] for row in fast_path.rows] == ["0.00", "0.00"]


def test_the_full_cluster_part_counts_the_evictions():
    _, reclaiming = full_cluster.measure(SMOKE, rounds=1)
    assert reclaiming.rows[-1][:2] == ("Evictions", str(SMOKE.reclaimed))


def test_the_busy_cluster_runs_every_pod_and_leaves_a_profile_of_serve(tmp_path):
    (table,) = busy_cluster.measure(SMOKE, rounds=1, profiles=tmp_path)
    bare, ours, ratios = (dict(zip(table.header, row, strict=True)) for row in table.rows)
    assert table.title.endswith(" 300 pods")
    assert all(ours.values()) and ratios["Large wait"] and not bare["Own CPU a pod"]
    assert "decide" in pstats.Stats(str(tmp_path / "serve.prof")).get_stats_profile().func_profiles


def test_the_commands_part_runs_each_on_a_cluster_and_on_one_ten_times_its_size(tmp_path):
    (table,) = commands.measure(rounds=1, percent=5, profiles=tmp_path)
    assert table.title.startswith("Commands on 1,000 pods, 100 quotas and 250 nodes")
    assert len(table.rows) == 7
    assert {file.name for file in tmp_path.iterdir()} >= {"plan-100.prof", "tree-api-1000.prof"}


def test_each_command_of_the_inputs_part_accepts_its_input(tmp_path):
    for title, words in inputs.file_commands(tmp_path, departments=1):
        result = run(*words)
        assert (result.exit_code, bool(result.stdout)) == (0, True), (title, result.output)
