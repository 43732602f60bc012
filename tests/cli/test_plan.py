import json
import subprocess
import sys

import pytest
import yaml

from quotagate.api import keys
from tests.support.commands import plan, run
from tests.support.manifests.written import Q, node, pod, profile, quota
from tests.support.shared_data import shared_path

BORROWED = [
    quota("a", 2, 4),
    quota("b", 2, 4),
    node("n", 4),
    *(pod(f"b{n}", "b", node="n", priority=n, metadata={"labels": {"app": "b"}}) for n in range(4)),
    pod("owner", "a", 2, schedulerName="koord-scheduler"),
]


def pods(answer, verb):
    return [each["pod"] for each in answer[verb]]


def test_figures_come_before_the_decisions_that_follow_from_them():
    answer = plan(BORROWED)
    assert answer["quotas"] == {
        "a": {"request": {"cpu": 2000}, "used": {"cpu": 0}, "runtime": {"cpu": 2000}},
        "b": {"request": {"cpu": 4000}, "used": {"cpu": 4000}, "runtime": {"cpu": 2000}},
    }
    assert (pods(answer, "start"), pods(answer, "go")) == (["a/owner"], ["b/b0", "b/b1"])
    assert {each["for"] for each in answer["go"]} == {"a/owner"}
    assert plan(BORROWED[::-1]) == answer


def test_a_waiting_pod_has_its_reason():
    answer = plan(BORROWED, "--reclaim", "off")
    assert [(each["pod"], each["reason"]) for each in answer["wait"]] == [("a/owner", "ReclaimOff")]
    assert answer["start"] == answer["go"] == []


def test_a_budget_in_the_files_spares_its_pods():
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "keep", "namespace": "b"},
        "spec": {"selector": {"matchLabels": {"app": "b"}}, "maxUnavailable": 1},
    }
    assert plan([*BORROWED, budget])["wait"][0]["reason"] == "ReclaimDeadline"
    for_ever = plan([*BORROWED, budget], "--reclaim-deadline", "off")
    assert for_ever["wait"][0]["reason"] == "DisruptionBudget"


def test_the_pods_of_a_system_namespace_are_never_held():
    given = [node("n", 8), quota("a", 1, 1), pod("x"), pod("y")]
    assert pods(plan(given), "start") == ["a/x"]
    exempt = plan(given, "--system-namespaces", "a")
    assert (pods(exempt, "start"), exempt["go"]) == (["a/x", "a/y"], [])


def test_priority_classes_in_the_files_order_the_queue():
    rank = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 5}
    manifests = [quota("a", 1, 1), pod("early"), pod("urgent", priorityClassName="high")]
    answer = plan([*manifests, rank | {"metadata": {"name": "high"}}], "--capacity", "cpu=9")
    assert (pods(answer, "start"), pods(answer, "wait")) == (["a/urgent"], ["a/early"])


def test_a_gang_waits_until_it_is_whole():
    gang = {"annotations": {keys.GANG_NAME: "g", keys.GANG_MIN: "2"}}
    cluster = [quota("a", 4), node("n", 4), pod("one", metadata=gang)]
    assert plan(cluster)["wait"][0]["reason"] == "GangIncomplete"
    assert pods(plan([*cluster, pod("two", metadata=gang)]), "start") == ["a/one", "a/two"]


def test_a_pool_s_quotas_share_the_pool_alone():
    bounds = ({}, {"cpu": 100, "memory": 1})
    manifests = [
        profile("x", "x"),
        node("x", 10, labels={"pool": "x"}),
        node("y", 90),
        *(quota(name, *bounds, parent="x-root") for name in "ab"),
        *(pod(f"p{n}", name) for name in "ab" for n in range(10)),
    ]
    answer = plan(manifests)
    assert [answer["quotas"][name]["runtime"]["cpu"] for name in "ab"] == [5000, 5000]
    assert len(answer["start"]) == 10


def test_a_tree_that_breaks_a_rule_gets_a_warning_and_an_answer():
    tree = [quota("p", 1, is_parent="true"), quota("a", 2, parent="p")]
    result = run("plan", "-", "-o", "yaml", given=tree)
    assert set(yaml.safe_load(result.stdout)["quotas"]) == {"a", "p"}
    assert "siblings-min-above-parent" in result.stderr
    assert "the capacity of cpu is 0" in result.stderr


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([quota("a", parent="a")], "own-parent"),
        ([pod(requests="2 cores")], "Pod a/p: spec.containers[0].resources: requests: cpu"),
        ([pod(priority="high")], "Pod a/p: spec.priority: expected int, got text"),
        ([quota("a") | {"metadata": {}}], "metadata.name is missing"),
        ([quota("a") | {"spec": {"max": [1]}}], "spec.max: [1] is not a map"),
        ("just text", "not a Kubernetes object"),
    ],
)
def test_input_with_no_answer_exits_2_with_the_cause(given, message):
    result = run("plan", "-", given=given)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_text_shows_the_tree_and_keeps_users_text_as_text():
    tree = [quota("p", 2, is_parent="true"), quota("a", 2, parent="p")]
    stray = pod("[red]\x1b[2J", metadata={"labels": {Q + "name": "nobody"}})
    text = run("plan", "-", "--capacity", "cpu=4", given=[*tree, pod(node="n"), stray]).stdout
    assert text.splitlines()[2].split() == ["└─", "a", "cpu", "2", "100", "1", "1", "1"]
    assert "a/[red]\\x1b[2J" in text


def test_the_config_file_of_serve_is_accepted(tmp_path):
    (tmp_path / "c.yaml").write_text("listen: 127.0.0.1:8080\nreclaim: off")
    assert plan(BORROWED, "--config", tmp_path / "c.yaml")["go"] == []


def test_in_the_shared_snapshot_the_younger_borrower_goes():
    result = run("plan", shared_path("examples/cluster-snapshot.yaml"), "-o", "json")
    answer = json.loads(result.stdout)
    assert pods(answer, "go") == ["robotics/walk-m8q7d"]
    assert pods(answer, "start") == ["audio-dev/denoise-t5r9z"]
    assert result.stderr == ""


def test_the_shared_examples_are_read_together():
    result = run("plan", shared_path("examples"))
    assert result.exit_code == 0
    assert "quotagate import" in result.stderr


@pytest.mark.parametrize("command", ["plan", "validate"])
def test_a_command_on_files_does_not_load_the_http_client(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "quotagate", command, "-"],
        input=json.dumps(BORROWED),
        capture_output=True,
        text=True,
        check=True,
    )
    assert "quotagate.engine.model.objects" in done.stderr
    assert "aiohttp" not in done.stderr


def test_pods_that_tell_no_time_are_planned_at_the_given_one():
    running = pod("borrower", "b", 4, node="n")
    given = [node("n", 4), quota("a", 4), quota("b"), running, pod("owner", "a", 4)]
    (waiting,) = plan(given, "--min-run-time", "10m", "--at", "2027-01-08T18:00:00Z")["wait"]
    assert "evicted at 2027-01-08T18:10:00Z" in waiting["message"]
