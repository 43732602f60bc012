"""`plan`, `tree`, `explain` and `simulate` with flavors, nodes and pools."""

import json

import pytest

from quotagate.sandbox.nodes import GPU, MODEL
from quotagate.simulation.difference import moves
from quotagate.status.tree import tree_of_quotas
from tests.support.commands import plan, run, saved
from tests.support.manifests.flavors import H100, flavor, gpu_nodes
from tests.support.manifests.written import Q, node, pod, profile, quota
from tests.support.states import state_with

TWO_MODELS = [flavor("h100", cost=2), flavor("a100"), *gpu_nodes({MODEL: "H100"}, {MODEL: "A100"})]


def asking(name, team, gpus=8, model=None, **options):
    return pod(name, team, {GPU: gpus}, nodeSelector={MODEL: model} if model else {}, **options)


def data(*arguments, given=()):
    result = run(*arguments, "-o", "json", given=given)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_plan_says_which_flavor_each_pod_gets():
    teams = [quota("a", {GPU: 8, H100: 8}, {GPU: 16}), quota("b", {GPU: 8}, {GPU: 16})]
    found = plan([*TWO_MODELS, *teams, asking("p", "a"), asking("p", "b"), pod("cpu", "b")])
    flavors = {each["pod"]: each.get("flavor") for each in found["start"]}
    assert flavors == {"a/p": "h100", "b/p": "a100", "b/cpu": None}


def test_tree_shows_a_flavor_that_a_quota_borrows_without_naming_it():
    cluster = [*TWO_MODELS, quota("b", {GPU: 8}, {GPU: 16}), asking("p", "b", node="n0")]
    [row] = [r for r in run("tree", "-f", "-", given=cluster).stdout.splitlines() if "h100" in r]
    assert row.partition("h100")[2].split()[:2] == ["0", "-"]
    assert "borrows 8" in row
    assert data("tree", "-f", "-", given=cluster)["quotas"]["b"]["used"] == {GPU: 8, H100: 8}


def test_explain_names_the_flavors_max_and_the_edit_that_lifts_it():
    team = quota("a", {GPU: 0}, {GPU: 16, H100: 4})
    pods = [asking("first", "a", 4, node="n0"), asking("next", "a", 2, "H100")]
    answer = data("explain", "next", "-n", "a", "-f", "-", given=[*TWO_MODELS, team, *pods])
    assert [(each["kind"], each["resource"]) for each in answer["limits"]] == [("max", H100)]
    assert f'"{H100}":"6"' in answer["changes"][0]["commands"][0]


@pytest.mark.parametrize(
    ("annotations", "flags"),
    [({"quotagate.io/capacity": json.dumps({GPU: 8})}, ()), ({}, ("--capacity", f"{GPU}=16"))],
)
def test_a_pool_with_no_node_has_what_was_declared_and_takes_nothing_away(annotations, flags):
    spot = profile("spot", "spot")
    spot["metadata"]["annotations"] = {Q + "resource-keys": json.dumps([GPU])} | annotations
    teams = [quota("a", {GPU: 8}, {GPU: 8}), quota("b", {GPU: 0}, {GPU: 32}, parent="spot-root")]
    pods = [asking("p", "a"), asking("p", "b"), asking("q", "b")]
    found = plan([node("n", {GPU: 8}), spot, *teams, *pods], *flags)
    assert found["quotas"]["b"]["runtime"] == {GPU: 8}
    assert [each["pod"] for each in found["start"]] == ["a/p"]
    reasons = {each["pod"]: each["reason"] for each in found["wait"]}
    assert reasons["b/p"] == "Unschedulable" != reasons["b/q"]


def simulated(tmp_path, rows, hardware, *flags, columns=""):
    teams = [quota("a", {GPU: 8}, {GPU: 32}), quota("b", {GPU: 8}, {GPU: 32})]
    trace = "\n".join([f"name,quota,submit,duration,{GPU}{columns}", *rows])
    files = (
        "--quotas",
        saved(tmp_path / "q.json", teams),
        "--nodes",
        saved(tmp_path / "n.json", hardware),
    )
    return run("simulate", "-", *files, "--fixed", "none", "-o", "json", *flags, given=trace)


def worst_wait(*arguments, **options):
    result = simulated(*arguments, **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["wait_seconds"]["worst"]


def test_spread_pods_keep_a_large_one_waiting_and_packed_ones_do_not(tmp_path):
    rows, nodes = ["x,a,0,100,1", "y,a,1,100,1", "large,b,10,5,8"], gpu_nodes({}, {})
    assert worst_wait(tmp_path, rows, nodes, "--pack", "none", "--no-move") == 90
    assert worst_wait(tmp_path, rows, nodes, "--pack", "none") == 30
    assert worst_wait(tmp_path, rows, nodes, "--pack", GPU) == 0
    assert worst_wait(tmp_path, rows, nodes) == 0


def test_a_replay_keeps_pods_to_their_flavor_and_gangs_to_their_rack(tmp_path):
    rows = ["x,a,0,100,8,h100", "y,a,0,100,8,h100"]
    assert worst_wait(tmp_path, rows, TWO_MODELS, columns=",flavor") == 100
    racks = gpu_nodes(*({"rack": rack} for rack in "1212"))
    rows = ["x,a,0,100,4,,", "y,a,1,100,4,,", "g0,b,10,5,8,g,rack", "g1,b,10,5,8,g,rack"]
    for given, wait in ((rows, 90), ([row.removesuffix("rack") for row in rows], 0)):
        spread = worst_wait(tmp_path, given, racks, "--pack", "none", columns=",gang,topology")
        assert spread == wait


@pytest.mark.parametrize(
    ("hardware", "flags", "words"),
    [
        ([flavor("a100")], (), "--nodes: there is no Node in"),
        ([node("n", 8)], (), f"the trace asks for {GPU}, and no node lists any"),
        (TWO_MODELS, ("--capacity", f"{GPU}=8"), "cannot be used with --capacity"),
        (TWO_MODELS, ("--wait-target", "1m"), "cannot be used with --wait-target"),
        (TWO_MODELS, ("--pack", "gpu"), "'gpu' is not the name of a resource"),
    ],
)
def test_a_replay_on_nodes_that_cannot_work_says_why(tmp_path, hardware, flags, words):
    result = simulated(tmp_path, ["x,a,0,1,1"], hardware, *flags)
    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())


def test_a_what_if_lists_the_runtime_of_a_flavor_that_is_only_borrowed():
    teams = [quota("a", {GPU: 8, H100: 8}, {GPU: 16}), quota("b", {GPU: 8}, {GPU: 16})]
    before = [*TWO_MODELS, *teams, asking("borrower", "b", model="H100")]
    trees = (
        tree_of_quotas(state_with(each))
        for each in (before, [*before, asking("owner", "a", model="H100")])
    )
    moved = {(m.quota, m.resource): (m.before.runtime, m.after.runtime) for m in moves(*trees)}
    assert moved["b", H100] == (8, 0)
