"""`validate` on a cluster's objects: who would be held back, and the patch that lets them in."""

import json
import shlex

import pytest

from quotagate.api import keys
from quotagate.engine.model.objects import DEFAULT_QUOTA, SYSTEM_QUOTA
from tests.support.commands import broken_rules, plan, problems, run, saved
from tests.support.manifests.things import template, thing
from tests.support.manifests.written import node, pod, quota

GPU = "nvidia.com/gpu"
NODES = [node(f"n{number}", {"cpu": 8, GPU: 8}) for number in range(3)]
TEAM = quota("a", {}, {"cpu": 4, GPU: 8})


def naming(name, namespace, **fields):
    return pod("p", namespace, metadata={"labels": {keys.QUOTA_NAME: name}}, **fields)


def daemon_set(requests, namespace="a", **spec):
    made = {"template": {"spec": pod(requests=requests, **spec)["spec"]}}
    return thing("apps/v1", "DaemonSet", "agent", made, namespace=namespace)


def annotated(stored, command):
    *words, annotation = shlex.split(command)
    place = stored["metadata"]
    assert words == [
        *("kubectl", "-n", place["namespace"], "annotate", "elasticquota", place["name"]),
        "--overwrite",
    ]
    key, _, value = annotation.partition("=")
    return stored | {"metadata": place | {"annotations": place["annotations"] | {key: value}}}


@pytest.mark.parametrize(
    ("stored", "let_in_before"),
    [
        (quota("a"), "a"),
        (quota("a", notes={keys.ALLOWED_NAMESPACES: '["old"]'}), "old"),
        (quota("a", namespace="home"), "home"),
    ],
)
def test_the_patch_lets_them_in_and_shuts_nobody_out(stored, let_in_before):
    pods = [naming("a", namespace) for namespace in ("ci", let_in_before, "staging")]
    [found] = problems([stored, *pods])
    assert (found["rule"], found["quota"]) == ("namespace-not-allowed", "a")
    assert "not open to ci (Pod p), staging (Pod p)," in found["message"]
    patched = annotated(stored, *found["fixes"])
    assert broken_rules([patched, *pods]) == []
    assert len(plan([patched, *pods], "--capacity", "cpu=9")["start"]) == 3


LABELS = {keys.QUOTA_NAME: "a"}
FINISHED = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}


@pytest.mark.parametrize(
    ("workload", "is_held"),
    [
        (thing("apps/v1", "Deployment", "w", template(labels=LABELS)), True),
        (
            thing("batch/v1", "CronJob", "w", {"jobTemplate": {"spec": template(labels=LABELS)}}),
            True,
        ),
        (thing("batch/v1", "Job", "w", template(), labels=LABELS), True),
        (thing("example.com/v1", "Training", "w", {"roles": [template(labels=LABELS)]}), True),
        (thing("batch/v1", "Job", "w", template(labels=LABELS)) | FINISHED, False),
        (thing("apps/v1", "ReplicaSet", "w", template(labels=LABELS) | {"replicas": 0}), False),
        (thing("apps/v1", "Deployment", "w", template(), labels=LABELS), False),
        (naming("a", "default", status={"phase": "Succeeded"}), False),
        (naming("a", "kube-system"), False),
    ],
)
def test_a_workload_counts_while_it_may_make_pods(workload, is_held):
    assert broken_rules([TEAM, workload]) == ["namespace-not-allowed"] * is_held
    assert broken_rules([TEAM, workload], "--no-restrict-namespaces") == []


def test_a_users_text_stays_text_in_the_command():
    stored = quota("a", notes={keys.ALLOWED_NAMESPACES: json.dumps(["x'; rm -r $HOME #"])})
    result = run("validate", "-", given=[stored, naming("a", "ci")])
    [command] = [line for line in result.stdout.splitlines() if line.startswith("  kubectl")]
    written = annotated(stored, command)["metadata"]["annotations"][keys.ALLOWED_NAMESPACES]
    assert json.loads(written) == ["x'; rm -r $HOME #", "ci"]


OWNED = {
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": True}
    ]
}


@pytest.mark.parametrize(
    ("given", "rule", "words"),
    [
        ([naming(SYSTEM_QUOTA, "a")], "namespace-not-allowed", "not open to a (Pod p)"),
        ([naming(DEFAULT_QUOTA, "a")], "namespace-not-allowed", "not open to a (Pod p)"),
        ([daemon_set({GPU: 1})], "daemonset-held", "DaemonSet a/agent: it asks for devices"),
        ([daemon_set(2)], "daemonset-held", "the max of quota a: cpu 6 > 4"),
        ([daemon_set(1), pod(requests=2, node="n0")], "daemonset-held", "cpu 5 > 4"),
        ([pod(requests={GPU: 1}, node="n0", metadata=OWNED)], "daemonset-held", "a/agent"),
    ],
)
def test_the_flag_exempts_a_namespace_and_keeps_the_others(given, rule, words):
    cluster = [TEAM, *NODES, *given]
    [found] = problems(cluster, "--system-namespaces", "logs")
    assert found["rule"] == rule
    assert words in found["message"]
    flag, helm = map(shlex.split, found["fixes"])
    assert flag == ["--system-namespaces", "logs,a"]
    assert helm[-2:] == ["--set-json", 'settings.system-namespaces=["logs","a"]']
    assert broken_rules(cluster, *flag) == []


@pytest.mark.parametrize(
    "given",
    [
        daemon_set(1),
        daemon_set({"memory": "1Ti"}),
        daemon_set(2, nodeSelector={"on": "none"}),
        daemon_set({GPU: 1}, "kube-system"),
        daemon_set({GPU: 1}, "outside"),
    ],
)
def test_a_daemon_set_that_fits_or_is_in_no_quota_passes(given):
    assert broken_rules([TEAM, *NODES, given]) == []


def test_only_what_a_change_holds_back_is_blamed_on_it(tmp_path):
    stored = quota("a", notes={keys.ALLOWED_NAMESPACES: '["ci"]'})
    cluster = [stored, naming("a", "ci"), naming("a", "held"), daemon_set({GPU: 1})]
    against = ("--against", saved(tmp_path / "cluster.json", cluster))
    assert broken_rules([stored], *against) == []
    [found] = problems([quota("a")], *against)
    assert "not open to ci (Pod p), whose" in found["message"]


def test_devices_outside_every_quota_are_named_and_are_no_failure():
    pods = [
        *(pod(name, "lab", {"cpu": 1, GPU: 2}, node="n0") for name in "xy"),
        pod("waits", "lab", {GPU: 1}),
        pod("plain", "web", node="n0"),
        pod("inside", "a", {GPU: 1}, node="n1"),
    ]
    result = run("validate", "-", "-o", "json", given=[TEAM, *NODES, *pods])
    note = (
        f"pods in namespace lab hold {GPU}=4 outside every quota, so they are never held or evicted"
    )
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"problems": [], "notes": [note]})
    assert f"Note: {note}" in run("validate", "-", given=[TEAM, *NODES, *pods]).stdout


def test_each_namespace_in_the_system_quota_has_its_own_exemption_and_its_devices_are_named():
    pods = [naming(SYSTEM_QUOTA, "a", requests={GPU: 2}, node="n0"), naming(SYSTEM_QUOTA, "logs")]
    found = json.loads(run("validate", "-", "-o", "json", given=[TEAM, *NODES, *pods]).stdout)
    flags = [each["fixes"][0] for each in found["problems"]]
    assert flags == ["--system-namespaces a", "--system-namespaces logs"]
    held, in_one = found["notes"]
    assert f"namespace a hold {GPU}=2 outside every quota" in held
    assert "name all that you exempt in one" in in_one


@pytest.mark.parametrize(("name", "is_usable"), [("ci", True), ("*", True), ("team-*", False)])
def test_an_allowed_namespace_that_cannot_exist_is_named(name, is_usable):
    stored = quota("a", notes={keys.ALLOWED_NAMESPACES: json.dumps([name])})
    assert ("no namespace can be named" in run("validate", "-", given=[stored]).output) != is_usable
