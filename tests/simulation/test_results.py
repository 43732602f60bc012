"""What `simulate` tells in the terminal and in JSON."""

import json
import subprocess
import sys

import psutil
import pytest
import yaml

from quotagate.sandbox.nodes import node_manifest
from quotagate.simulation.report.wording import amount_text
from tests.simulation.studies import BORROWING, HOUR, figures, simulate
from tests.support.cluster.waiting import wait_for
from tests.support.commands import run, saved
from tests.support.manifests.queues import GPU, KUEUE
from tests.support.manifests.written import node, quota


def words(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_a_pod_that_waits_only_after_an_eviction_is_counted(tmp_path):
    b = figures(tmp_path, BORROWING)["quotas"]["b"]
    assert (b["waited"], b["waited_ever"]) == (0, 1)
    assert b["wait_percentiles"] == {"p50": 0, "p75": HOUR, "p90": HOUR, "p95": HOUR, "p99": HOUR}
    # One of the two ran for an hour in vain, and then waited for an hour.
    assert (b["mean_wait_seconds"], b["mean_delay_seconds"]) == (HOUR / 2, HOUR)
    assert "b 2 1 0 30m 1h 1h 1h 1" in words(simulate(tmp_path, BORROWING))


def test_hours_lost_to_reclaim_are_told_from_those_lost_to_a_higher_priority(tmp_path):
    assert figures(tmp_path, BORROWING)["lost_to_reclaim_hours"] == {"cpu": 2}
    rows = [("low", "a", 0, 2 * HOUR, 4, 0), ("high", "a", HOUR, 10, 4, 9)]
    answer = figures(tmp_path, rows, more_columns="cpu,priority")
    assert answer["lost_hours"]["cpu"] >= 4
    assert answer["lost_to_reclaim_hours"] == {"cpu": 0}


def test_a_team_that_is_worse_off_than_under_its_fixed_quota_is_named(tmp_path):
    assert figures(tmp_path, BORROWING)["worse_off"] == ["a"]
    assert figures(tmp_path, BORROWING, "--reclaim-delay", "0s")["worse_off"] == []
    assert "worse_off" not in figures(tmp_path, BORROWING, "--fixed", "none")
    shown = words(simulate(tmp_path, BORROWING))
    assert "Quotas better off: 1. The same: 0. Worse off: 1, 1 by a minute or less." in shown
    assert "a is worse off: mean delay from 0s to 30s, p95 wait from 0s to 30s." in shown


def test_the_worst_off_come_first_and_the_longest_wait_is_never_left_out(tmp_path):
    names = [f"q{n}" for n in range(7)]
    tree = [quota("org", 0, 9, is_parent="true"), *(quota(n, 0, 1, parent="org") for n in names)]
    rows = [(f"{name}-{k}", name, 0, 1, 2) for n, name in enumerate(names) for k in range(n)]
    rows += [(name, "q0", 0, HOUR, 1) for name in ("first", "second")]
    options = {"quotas": tree, "capacity": "cpu=9"}
    shown = words(simulate(tmp_path, rows, "--fixed", "none", **options))
    table = shown[shown.index("Quotas that wait longest: elastic") + 2 :]
    assert [line.split()[0] for line in table] == ["q6", "q5", "q4", "q3", "q2", "q0"]
    assert (table[0], table[-1]) == ("q6 6 6 6 - never - - 0", "q0 2 1 0 30m 1h 1h 30m 0")
    org = figures(tmp_path, rows, **options)["parents"]["org"]
    assert (org["pods"], org["never_finished"]) == (23, 21)


def test_proposed_bounds_stand_beside_the_current_ones(tmp_path):
    shown = words(simulate(tmp_path, BORROWING, "--propose", tmp_path / "new.yaml"))
    assert shown[shown.index("Proposed cpu") + 2 :] == ["a 2 0 4 2", "b 2 3 4 4"]


def test_a_proposal_for_imported_flavors_can_be_applied_alone(tmp_path):
    (imported := tmp_path / "imported.yaml").write_text(run("import", "-", given=KUEUE).stdout)
    nodes = [
        {"apiVersion": "v1", "kind": "Node"}
        | node_manifest(model, {"cpu": "8", GPU: "8", "pods": "99"}, {"gpu": model})
        for model in ("H100", "A100")
    ]
    flags = ("--quotas", imported, "--nodes", saved(tmp_path / "nodes.json", nodes), "-o", "json")
    trace = f"name,quota,submit,duration,{GPU},flavor\np,a,0,1h,8,h100\nq,a,0,1h,8,h100"
    result = run("simulate", "-", *flags, "--propose", tmp_path / "new.yaml", given=trace)
    assert result.exit_code == 0, result.output
    # The two share the one node of their flavor.
    assert json.loads(result.stdout)["wait_seconds"]["worst"] == HOUR
    before, after = (
        list(yaml.safe_load_all(p.read_text())) for p in (imported, tmp_path / "new.yaml")
    )
    assert [m for m in after if m["kind"] != "ElasticQuota"] == [
        m for m in before if m["kind"] != "ElasticQuota"
    ]
    assert run("validate", tmp_path / "new.yaml").exit_code == 0


def test_a_file_in_a_folder_of_quotas_is_never_overwritten(tmp_path):
    path = saved(tmp_path / "quotas.yaml", [quota("a", 2, 4)])
    before = path.read_text()
    trace = "name,quota,submit,duration,cpu\np,a,0,1,1"
    result = run("simulate", "-", "--quotas", tmp_path, "--propose", path, given=trace)
    assert (result.exit_code, path.read_text()) == (2, before)
    assert "would be overwritten" in result.stderr


def test_the_least_capacity_is_never_rounded_down(tmp_path):
    options = {"quotas": [quota("a", 0, 200)], "capacity": "cpu=200"}
    result = simulate(tmp_path, [("p", "a", 0, 1, 100.4)], "--wait-target", "0s", **options)
    assert "cpu 100.4 100.4" in words(result)
    assert amount_text("cpu", 100_401) == "100.41"
    assert amount_text("cpu", 422_100_001) == "422,101"
    assert amount_text("memory", 2**30 + 1) == "1.01"
    assert [amount_text("nvidia.com/gpu", n) for n in (0, 100, 1000)] == ["0", "100", "1,000"]


@pytest.mark.parametrize("column", ["node-selector", "topology"])
def test_columns_that_need_nodes_say_so(tmp_path, column):
    result = simulate(tmp_path, [("p", "a", 0, 1, 1, "a=b")], more_columns=f"cpu,{column}")
    assert "no effect without --nodes" in result.stderr


def test_columns_are_mapped_on_the_command_line():
    flags = ("--column", "quota=Team", "--column", "nvidia.com/gpu=GPUs")
    result = run("simulate", "-", *flags, given="name,Team,submit,duration,GPUs\np,a,0,1h,2")
    assert "1 pod of 1 quota over 1h, on 2 nvidia.com/gpu" in result.stdout


def test_means_are_compared_over_the_pods_that_finish_either_way(tmp_path):
    # Only borrowing lets the large one start, after the small one.
    shown = words(simulate(tmp_path, [("small", "a", 0, HOUR, 2), ("large", "a", 0, HOUR, 4)]))
    assert "Pods that never finished 0 1" in shown
    assert "Wait, mean of pods that always finish 0s 0s" in shown


def test_the_last_end_is_that_of_a_pod_which_ran(tmp_path):
    rows = [("cut", "a", 0, 9 * HOUR, 1, "1h"), ("never", "a", 0, 20 * HOUR, 9, "")]
    shown = words(simulate(tmp_path, rows, more_columns="cpu,max-run-time"))
    assert "Last pod ends after 1h 1h" in shown


def test_a_search_says_what_it_held_fixed_and_why_it_found_nothing(tmp_path):
    tree = saved(tmp_path / "q.json", [quota("a", 0, {"cpu": 9, "memory": "9Gi"})])
    flags = ("--quotas", tree, "--capacity", "memory=1Gi", "--wait-target", "0s", "--vary", "cpu")
    trace = "name,quota,submit,duration,cpu,memory\np,a,0,1h,1,1Gi\nq,a,0,1h,1,1Gi"
    result = run("simulate", "-", *flags, given=trace)
    assert result.exit_code == 1
    assert "memory (Gi), not varied - -" in words(result)
    assert "elastic: at 16 times the peak, q, on line 3, still waits" in result.stdout


def on_nodes(folder, nodes, *flags):
    trace = f"name,quota,submit,duration,{GPU}\np,a,0,1h,8\nq,a,0,1h,8"
    return run("simulate", "-", "--nodes", saved(folder / "n.json", nodes), *flags, given=trace)


def test_only_nodes_that_can_take_a_pod_are_capacity_and_the_gpu_taint_is_tolerated(tmp_path):
    size = {GPU: 8, "pods": 99}
    nodes = [
        node("usual", size, taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}]),
        node("cordoned", size, unschedulable=True),
        node("theirs", size, taints=[{"key": "dedicated", "effect": "NoSchedule"}]),
    ]
    result = on_nodes(tmp_path, nodes, "-o", "json")
    answer = json.loads(result.stdout)
    assert (answer["capacity"], answer["wait_seconds"]["worst"]) == ({GPU: 8}, HOUR)
    assert "left out 1 that are cordoned: cordoned" in result.stderr
    assert "left out 1 that have the taint dedicated: theirs" in result.stderr


def test_packing_by_what_no_pod_asks_for_is_refused(tmp_path):
    result = on_nodes(tmp_path, [node("n", {GPU: 8, "pods": 99})], "--pack", "gres/gpu")
    assert result.exit_code == 2
    assert f"--pack: no pod asks for 'gres/gpu'; the trace has {GPU}" in result.stderr


def test_workers_end_when_their_parent_is_killed():
    script = (
        "from quotagate.common.processes import side_by_side\n"
        "import time\n"
        "def job(progress): progress(0); time.sleep(600)\n"
        "side_by_side([job, job], [lambda _: print(flush=True)] * 2)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b"\n\n"
        workers = psutil.Process(parent.pid).children()
        parent.kill()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(workers) == 2
    wait_for(lambda: all(map(has_ended, workers)))
