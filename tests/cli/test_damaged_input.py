"""Whatever stands in a field, a command ends with a message and never with a traceback."""

import json
import random

import pytest

from quotagate.api import keys
from tests.support.commands import run, saved
from tests.support.manifests.jobs import TEAM, job, job_set, owner, pytorch, template
from tests.support.manifests.other_systems import cpu, koordinator, kueue, manifest
from tests.support.manifests.written import Q, node, pod, profile, quota

SEEDS = 200
JUNK = [
    None,
    "",
    "x",
    "\ud800",
    -1,
    10**40,
    1.5,
    True,
    [],
    [1],
    [{}],
    {},
    {"a": []},
    "0001-01-01T00:00:00",
]
METADATA = {
    "creationTimestamp": "2026-01-01T00:00:00Z",
    "labels": {Q + "name": "a"},
    "annotations": {keys.GANG_NAME: "g", keys.GANG_MIN: "1"},
    "ownerReferences": [{"kind": "Job", "name": "j", "controller": True}],
}
CLUSTER = [
    profile("x", "x", resourceRatio="0.5"),
    quota("a", parent="x-root", notes={"namespaces": '["a"]', "shared-weight": '{"cpu":1}'}),
    quota("b", 1, notes={keys.LAST_APPLIED: '{"metadata":{}}'}) | {"status": {"used": {"cpu": 1}}},
    node("n", 4, labels={"pool": "x"}, taints=[{"key": "k"}], conditions=[{"type": "Ready"}]),
    pod(metadata=METADATA, priority=1, tolerations=[{"key": "k"}], nodeSelector={"pool": "x"}),
    pod("running", "b", node="n", overhead={"cpu": 1}),
    manifest("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "g", "a", minMember=1),
    manifest("policy/v1", "PodDisruptionBudget", "b", "b", selector={}, minAvailable="50%"),
]
JOBS = [
    *TEAM,
    job("ring", 2, together=True, labels={Q + "name": "a"}),
    pytorch("torch", 1),
    job_set("set", 1),
    owner("apps/v1", "Deployment", "web", {"replicas": 1, "template": template()}),
    pod(metadata=METADATA),
]
QUOTAS = [
    manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "u", "u", min={"cpu": 1}),
    manifest("v1", "ResourceQuota", "r", "r", hard={"cpu": 1}),
    kueue("ClusterQueue", "q", [cpu(1, borrowingLimit=1, lendingLimit=1)], cohort="c"),
    kueue("LocalQueue", "l", namespace="l", clusterQueue="q"),
]
SETTINGS = koordinator("MultiQuotaTree=true", monitorAllQuotas=True)


def _slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@pytest.mark.parametrize(
    ("command", "manifests"),
    [
        ("plan", CLUSTER),
        ("plan", JOBS),
        ("validate", CLUSTER),
        ("import", QUOTAS),
        ("import", SETTINGS),
    ],
    ids=["plan", "plan jobs", "validate", "import quotas", "import settings"],
)
def test_a_damaged_field_never_gives_a_traceback(tmp_path, command, manifests):
    flags = ["--against", saved(tmp_path / "a.json", CLUSTER)] if command == "validate" else []
    for seed in range(SEEDS):
        chance = random.Random(seed)
        damaged = json.loads(json.dumps(manifests))
        holder, key = chance.choice(list(_slots(damaged)))
        holder[key] = chance.choice(JUNK)
        result = run(command, "-", *flags, given=damaged)
        assert result.exit_code in (0, 1) or "Error: " in result.stderr, seed


def test_a_long_list_of_plain_values_is_refused_at_its_first_item():
    # The broken line at the end would be blamed if it were reached.
    result = run("plan", "-", given="- a\n" * 100_000 + "}")
    assert result.exit_code == 2
    assert "line 1: 'a' is not a Kubernetes object" in result.stderr


def test_reading_a_large_file_shows_its_progress(monkeypatch):
    monkeypatch.setattr("quotagate.cli.inputs.files._QUIET_SECONDS", 0)
    result = run("validate", "-", given="- {apiVersion: v1, kind: Secret}\n" * 16_000)
    assert "Reading standard input: 42%\nReading standard input: 83%\n" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("usage", "--prices", "absent.yaml"), "absent.yaml: cannot be read"),
        (("flavors", "-f", "-"), "no Node was found"),
    ],
)
def test_a_command_with_no_settings_gives_a_message_too(arguments, message):
    result = run(*arguments, given=[{"apiVersion": "v1", "kind": "Secret"}])
    assert result.exit_code == 2
    assert message in result.stderr
