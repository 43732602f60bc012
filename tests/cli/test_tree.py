import json

import pytest
import yaml
from click.testing import CliRunner

from quotagate.cli.main import main
from quotagate.cli.render.tree import render_bars
from quotagate.status.tenant import tenants_tree
from tests.support.commands import run
from tests.support.manifests.written import Q, node, pod, quota, read_quota

GPU = "nvidia.com/gpu"
CLUSTER = [
    node("n", {"cpu": 10, GPU: 4}),
    quota("org", 8, 10, is_parent="true"),
    quota("a", 4, 6, parent="org"),
    quota("b", 4, 10, parent="org"),
    quota("other", {GPU: 1}, {GPU: 2}),
    *(pod(f"a{n}", "a", node="n") for n in range(6)),
    pod("late", "a"),
]


def tree(*flags):
    return run("tree", "-f", "-", *flags, given=CLUSTER)


def test_it_shows_bars_loans_and_waiting_pods():
    lines = {line.split()[1]: line for line in tree().stdout.splitlines() if "─" in line}
    assert lines["a"].endswith("█" * 13 + "▓" * 7 + "  borrows 2, 1 waiting")
    assert lines["b"].endswith("░" * 8 + "·" * 12 + "  lends 2")
    assert tree().stdout.split()[-4:] == ["a", "AtMax", "1", "a/late"]


def test_json_and_yaml_say_the_same():
    data = json.loads(tree("-o", "json").stdout)
    assert data == yaml.safe_load(tree("-o", "yaml").stdout)
    assert (data["quotas"]["a"]["parent"], data["quotas"]["a"]["borrows"]) == ("org", {"cpu": 2000})
    assert [each["pod"] for each in data["waiting"]] == ["a/late"]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["org"], ["org", "a", "b"]),
        (["b"], ["b"]),
        (["-n", "b"], ["org", "b"]),
        (["-r", "gpu"], ["other"]),
    ],
)
def test_a_part_can_be_chosen(flags, names):
    assert list(json.loads(tree("-o", "json", *flags).stdout)["quotas"]) == names


@pytest.mark.parametrize(
    ("flags", "message"), [(["orgs"], "mean org?"), (["-r", "x"], "limit cpu")]
)
def test_a_part_that_is_not_there_is_refused(flags, message):
    result = tree(*flags)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("columns", [30, 60, 90])
@pytest.mark.parametrize("command", [("tree", "-f", "-"), ("plan", "-")])
def test_it_fits_a_narrow_terminal(monkeypatch, columns, command):
    monkeypatch.setenv("COLUMNS", str(columns))
    text = run(*command, given=CLUSTER).stdout
    assert max(map(len, text.splitlines())) <= columns
    assert "borrows" in text


def test_eighty_columns_still_get_a_table(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    header, *rows = tree().stdout.splitlines()
    assert header.split() == ["QUOTA", "RESOURCE", "MIN", "MAX", "USED", "RUNTIME", "NOTE"]
    assert rows[3].split()[:2] == ["other", "gpu"]


@pytest.mark.parametrize(("value", "coloured"), [("", True), ("1", False)])
def test_no_color_is_respected(value, coloured):
    options = {"input": json.dumps(CLUSTER), "env": {"NO_COLOR": value}}
    result = CliRunner().invoke(main, ["tree", "-f", "-"], color=True, **options)
    assert ("\x1b[" in result.stdout) == coloured


def test_a_name_cannot_drive_the_terminal():
    result = CliRunner().invoke(
        main, ["tree", "-f", "-"], color=True, input=json.dumps([quota("a\x1b[2J")])
    )
    assert "a\\x1b[2J" in result.stdout


def holding_gpus(since):
    """A pod with no GPU, whose PodGroup keeps 7 of the 8 for as long as it may."""
    spec = {"minMember": 1, "minResources": {GPU: 7}, "scheduleTimeoutSeconds": 2_000_000_000}
    group = {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": "hold", "namespace": "a"},
        "spec": spec,
    }
    tiny = pod("tiny", "a", node="n" if since else None)
    tiny["metadata"]["labels"] = {"pod-group.scheduling.sigs.k8s.io": "hold"}
    if since:
        tiny["status"]["startTime"] = since
    # In files, the latest time is the present.
    waits = pod("waits", "b", {GPU: 8}, metadata={"creationTimestamp": "2026-03-01T12:00:00Z"})
    quotas = [
        quota("org", {GPU: 7}, {GPU: 8}, is_parent="true"),
        quota("a", {GPU: 7}, {GPU: 8}, parent="org"),
        quota("b", {GPU: 1}, {GPU: 8}),
    ]
    return [node("n", {"cpu": 8, GPU: 8}), *quotas, group, tiny, waits]


@pytest.mark.parametrize(
    ("since", "holders"),
    [("2026-03-01T11:30:00Z", ["org", "a"]), ("2026-03-01T10:30:00Z", []), (None, [])],
    ids=["held", "past --max-gang-hold", "not started"],
)
def test_room_for_pods_to_come_shows_at_its_quota_and_above(since, holders):
    given = holding_gpus(since)
    quotas = json.loads(run("tree", "-f", "-", "-o", "json", given=given).stdout)["quotas"]
    held = {name: each.get("held_for_pods_to_come") for name, each in quotas.items()}
    assert held == dict.fromkeys(quotas) | {name: {GPU: 7} for name in holders}
    assert quotas["a"]["used"] == {GPU: 0}
    for command in (["tree", "-f"], ["plan"]):
        text = run(*command, "-", given=given).stdout
        assert text.count("holds 7 for pods to come") == len(holders)


def test_a_tenants_bar_is_full_where_it_knows_neither_a_max_nor_the_capacity():
    flavor = "flavor.quotagate.io/h100"
    figures = json.dumps({flavor: "16"})
    stored = quota("a", {flavor: 16}, {GPU: 32}, notes={"request": figures, "runtime": figures})
    seen = read_quota(stored | {"status": {"used": {flavor: "16"}}})
    assert "█" * 10 in render_bars(tenants_tree([seen], None), [flavor], {})


def test_a_pod_that_names_a_missing_quota_is_under_that_name_in_plan_too():
    misspelt = pod("lost", "a", metadata={"labels": {Q + "name": "aa"}})
    given = [node("n", 1), quota("a"), misspelt]
    shown = json.loads(run("tree", "-f", "-", "-o", "json", given=given).stdout)["waiting"]
    planned = json.loads(run("plan", "-", "-o", "json", given=given).stdout)["wait"]
    assert [each["quota"] for each in (*shown, *planned)] == ["aa", "aa"]
