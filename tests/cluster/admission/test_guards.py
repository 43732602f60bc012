"""What a tenant cannot do to get round its quota, and the ordinary work that it can."""

import json
import ssl
from base64 import b64decode
from functools import partial

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from quotagate.sandbox.web import Endpoint
from tests.support.cluster import objects
from tests.support.cluster.objects import ALLOWED, POD_GROUP, G, Q
from tests.support.cluster.readers import is_gated, name_of
from tests.support.cluster.tenant import TEAM, refusal, tenant_of
from tests.support.cluster.waiting import wait_for

SYSTEM, DEFAULT = "koordinator-system-quota", "koordinator-default-quota"
STAMP, MIRROR = "quotagate.io/admission", "kubernetes.io/config.mirror"
UNGATE = {"spec": {"schedulingGates": None}}
DAEMON_SET = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
DAEMON_SET |= {"controller": True}
EDITS = [
    ("labels", Q + "name", SYSTEM),
    ("labels", Q + "name", "other"),
    ("labels", Q + "preemptible", "false"),
    ("labels", POD_GROUP, "g"),
    ("labels", "scheduling.x-k8s.io/pod-group", "g"),
    ("labels", "koordinator.sh/priority-class", "koord-prod"),
    ("annotations", G + "name", "g"),
    ("annotations", G + "min-available", "1"),
    ("annotations", "pod.koordinator.sh/replace-resources", "cpu:"),
    ("annotations", STAMP, "1;fast;forged"),
    ("annotations", STAMP, None),
]


@pytest.fixture
def tenant(cluster):
    with tenant_of(cluster) as tenant:
        yield tenant


def full_quota(cluster, tenant, *flags, label="a"):
    """`runs` fills the quota, and `waits` is gated."""
    cluster.node("node")
    cluster.quota("a", 1, 1, namespaces=[TEAM])
    serve = cluster.serve(*flags)
    tenant.pod("runs", label)
    cluster.wait_running("runs")
    assert is_gated(tenant.pod("waits", label))
    return serve


def resized(cpu, **more):
    container = {"name": "main", "resources": {"requests": {"cpu": str(cpu)}}}
    return {"spec": {"containers": [container]} | more.pop("spec", {})} | more


def assert_no_way_round(tenant):
    assert "only quotagate may remove the gate" in refusal(lambda: tenant.patch("waits", UNGATE))
    for pod in ("runs", "waits"):
        for field, key, value in EDITS:
            for subresource in ("", "status"):
                edit = partial(tenant.patch, pod, {"metadata": {field: {key: value}}}, subresource)
                said = refusal(edit) or ""
                # Two guards refuse the system quota, and the API server names either.
                is_closed = value == SYSTEM and "the quota is not open" in said
                assert f"to change these keys: {key}" in said or is_closed, (pod, key)
        adopt = partial(tenant.patch, pod, {"metadata": {"ownerReferences": [DAEMON_SET]}})
        assert "only the DaemonSet controller" in refusal(adopt)
    assert refusal(lambda: tenant.pod("placed", "a", spec={"nodeName": "node"}))
    assert refusal(lambda: tenant.pod("daemon", "a", owners=[DAEMON_SET]))
    mirror = {"annotations": {MIRROR: "1"}, "spec": {"nodeName": "node"}}
    assert refusal(lambda: tenant.pod("mirror", "a", **mirror))


@pytest.mark.parametrize("label", ["a", None, ""])
def test_a_tenant_finds_no_way_round_its_quota_with_quotagate_up_or_down(cluster, tenant, label):
    serve = full_quota(cluster, tenant, label=label)
    assert_no_way_round(tenant)
    serve.kill()
    assert_no_way_round(tenant)
    assert cluster.states() == {"runs": "Running", "waits": "Gated"}


def test_a_tenant_cannot_shed_its_label_or_take_one_on(cluster, tenant):
    cluster.node()
    cluster.quota("a", 1, 1, allows=[TEAM])
    cluster.serve()
    tenant.pod("inside", "a")
    tenant.pod("outside")
    for pod, label in (("inside", None), ("outside", "a")):
        relabel = partial(tenant.patch, pod, {"metadata": {"labels": {Q + "name": label}}})
        assert "must be created again" in refusal(relabel)


def test_pods_outside_every_quota_are_not_guarded(cluster, tenant):
    cluster.serve("--no-restrict-namespaces")
    for name, label in (("plain", None), ("default", DEFAULT)):
        tenant.pod(name, label)
        edit = {"labels": {Q + "preemptible": "false"}, "annotations": {G + "name": "g"}}
        tenant.patch(name, {"metadata": edit | {"ownerReferences": [DAEMON_SET]}})


def test_a_capped_default_quota_is_guarded_like_any_other(cluster, tenant):
    cluster.node()
    cluster.serve("--cap-default-quota", "--default-quota-max", "cpu=1")
    assert is_gated(tenant.pod("waits", cpu=2))
    assert "only quotagate" in refusal(lambda: tenant.patch("waits", UNGATE))


def test_failing_open_lets_no_pod_in_as_one_that_is_never_evicted(cluster, tenant):
    full_quota(cluster, tenant, "--fail-open").kill()
    tenant.pod("unchecked", "a")
    assert "DaemonSet" in refusal(lambda: tenant.pod("daemon", "a", owners=[DAEMON_SET]))
    mirror = {"annotations": {MIRROR: "1"}, "spec": {"nodeName": "node"}}
    assert "only its node" in refusal(lambda: tenant.pod("mirror", "a", **mirror))
    cluster.daemon_set("real", "a", namespace=TEAM)
    cluster.wait_running("real")


def test_a_resize_is_judged_by_the_stored_pod_whatever_else_the_patch_says(cluster, tenant):
    cluster.needs_kubernetes(33)
    serve = full_quota(cluster, tenant)
    cluster.edit_quota("a", min=4, max=4)
    cluster.wait_running("waits")
    granted = {"name": "main", "resources": {"requests": {"cpu": "1"}}}
    infeasible = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
    status = {"conditions": [infeasible], "containerStatuses": [granted]}
    for disguise in (
        {},
        {"metadata": {"labels": {Q + "name": SYSTEM}}},
        {"metadata": {"ownerReferences": [DAEMON_SET]}},
        {"metadata": {"annotations": {MIRROR: "1"}}},
        {"spec": {"resources": {"requests": {"cpu": "1"}}}},
        {"status": status},
    ):
        message = refusal(partial(tenant.patch, "runs", resized(8, **disguise), "resize"))
        assert "needs cpu=7 more, but the max of quota a is cpu=4" in (message or ""), disguise
    tenant.patch("runs", resized(2), "resize")
    serve.kill()
    assert "must-be-running" in refusal(lambda: tenant.patch("runs", resized(8), "resize"))


def test_a_binding_neither_passes_the_gate_nor_carries_our_keys(cluster, tenant):
    full_quota(cluster, tenant)
    cluster.edit_quota("a", min=2, max=2)
    cluster.wait_running("waits")
    tenant.pod("gated", "a")
    cluster.quota("b", 1, allows=[TEAM])
    tenant.pod("free", "b", spec={"schedulerName": "the-tenants-own"})
    wait_for(lambda: cluster.gated("free"), [])

    def bind(pod, path=None, **metadata):
        binding = {"metadata": {"name": pod} | metadata, "target": {"name": "node"}}
        return refusal(lambda: tenant.post(path or kinds.PODS.path(pod, TEAM, "binding"), binding))

    assert "scheduling gates" in bind("gated").lower().replace(
        "schedulinggates", "scheduling gates"
    )
    for path in (None, f"/api/v1/namespaces/{TEAM}/bindings"):
        assert MIRROR in bind("free", path, annotations={MIRROR: "1"})
        assert Q + "name" in bind("free", path, labels={Q + "name": SYSTEM})
    assert bind("free", annotations={"harmless": "yes"}) is None


def test_one_setting_closes_every_quota_to_namespaces_that_it_does_not_name(cluster, tenant):
    cluster.node()
    cluster.quota("ours", 1, annotations={ALLOWED: json.dumps([TEAM])})
    cluster.quota("theirs", 1)
    serve = cluster.serve()
    tenant.pod("allowed", "ours")
    for quota in ("theirs", SYSTEM, DEFAULT):
        assert "not open to pods" in refusal(partial(tenant.pod, "intruder", quota))
    cluster.edit_quota(DEFAULT, annotations={ALLOWED: json.dumps([TEAM])})
    wait_for(lambda: refusal(lambda: tenant.pod("invited", DEFAULT, dry_run=True)) is None)
    serve.kill()
    intrude = partial(tenant.pod, "intruder", SYSTEM, dry_run=True)
    wait_for(lambda: "not open to pods" in (refusal(intrude) or ""))
    assert refusal(partial(tenant.pod, "intruder", "theirs"))
    tenant.pod("unlabelled")
    cluster.pod("system", SYSTEM, namespace="kube-system")


def test_a_quota_that_names_its_namespaces_refuses_the_others(cluster, tenant):
    cluster.quota("theirs", 1, annotations={ALLOWED: '["elsewhere"]'})
    cluster.serve()
    assert "not open to pods of namespace team" in refusal(lambda: tenant.pod("p", "theirs"))


def test_a_tenants_ordinary_work_goes_through(cluster, tenant):
    serve = full_quota(cluster, tenant)
    cluster.quota("b", 1, 1, allows=[TEAM])
    cluster.quota("agents", 1, 1, allows=[TEAM])
    agent = objects.daemon_set("daemon", "agents", namespace=TEAM)
    tenant.create(kinds.JOBS, objects.job("job", "b", 2, run_for="100ms", namespace=TEAM))
    tenant.create(kinds.DAEMON_SETS, agent)
    cluster.wait_state("Succeeded", "job", 2)
    tenant.create(kinds.DEPLOYMENTS, objects.deployment("web", "b", 2, namespace=TEAM))
    cluster.wait_running("web")
    [daemon] = cluster.wait_running("daemon")
    cluster.kubectl("-n", TEAM, "delete", "daemonset", "daemon", "--cascade=orphan")
    tenant.create(kinds.DAEMON_SETS, agent)
    wait_for(lambda: cluster.get_pod(daemon)["metadata"].get("ownerReferences"))
    two_gates = {"schedulingGates": [{"name": "example.com/own"}]}
    tenant.pod("own-gate", "a", spec=two_gates)

    serve.kill()
    own_gate = [{"$patch": "delete", "name": "example.com/own"}]
    tenant.patch("own-gate", {"spec": {"schedulingGates": own_gate}})
    for pod in ("runs", "waits", daemon):
        edit = {"labels": {"a": "b"}, "annotations": {"c": "d"}, "finalizers": ["example.com/f"]}
        image = {"containers": [{"name": "main", "image": "newer"}]}
        tenant.patch(pod, {"metadata": edit, "spec": image})
        tenant.delete(kinds.PODS, pod)
        tenant.patch(pod, {"metadata": {"finalizers": None}}, kind=Patch.MERGE)
    tenant.delete(kinds.DEPLOYMENTS, "web")
    for prefix in ("runs", "waits", daemon, "web"):
        cluster.wait_gone(prefix)


def test_an_administrator_may_relabel_a_pod_and_uninstall(cluster, tenant):
    cluster.node()
    cluster.quota("a", 1, 1, allows=[TEAM])
    cluster.quota("b", 1, 1, allows=[TEAM])
    cluster.serve(kubeconfig=cluster.plane.kubeconfig)
    tenant.pod("first", "a")
    tenant.pod("second", "a")
    cluster.kubectl("-n", TEAM, "label", "pod", "first", f"{Q}name=b", "--overwrite")
    cluster.wait_running("", 2)
    wait_for(lambda: [cluster.used("a"), cluster.used("b")], [{"cpu": "1"}] * 2)
    tenant.pod("third", "a")
    cluster.quotagate("uninstall", "--yes")
    cluster.wait_running("", 3)
    assert cluster.list(kinds.ADMISSION_POLICIES) == []


def test_guards_come_back_when_deleted_and_go_when_turned_off(cluster, tenant):
    serve = full_quota(cluster, tenant)
    names = {name_of(each) for each in cluster.list(kinds.ADMISSION_POLICY_BINDINGS)}
    cluster.kubectl("delete", "validatingadmissionpolicybindings", "--all", "--wait=false")
    wait_for(lambda: set(map(name_of, cluster.list(kinds.ADMISSION_POLICY_BINDINGS))), names)
    serve.restart("--no-guards")
    wait_for(lambda: refusal(lambda: tenant.patch("waits", UNGATE)) is None)
    wait_for(lambda: cluster.list(kinds.ADMISSION_POLICIES), [])


def test_only_the_api_server_can_fill_the_reservations(cluster):
    cluster.node()
    cluster.quota("a", 1, 1)
    serve = cluster.serve()

    def stored():
        return cluster.get(kinds.MUTATING_WEBHOOKS, "quotagate")["webhooks"][0]["clientConfig"]

    def review(phrase):
        request = {"uid": "u", "operation": "CREATE", "namespace": "default"}
        body = {"request": request | {"object": objects.pod("phantom", "a")}}
        webhook = Endpoint(serve.webhook_port, trusting(stored()["caBundle"]))
        patch = webhook.post(f"/pods/{phrase}", body)["response"]["patch"]
        return "gated" if b"schedulingGates" in b64decode(patch) else "admitted"

    # An outage shows the URL to whoever is refused.
    shown = stored()["url"].rpartition("/")[2]
    serve.restart()
    assert [review(phrase) for phrase in (shown, "0" * 32, "", "%C3%A9")] == ["gated"] * 4
    assert not is_gated(cluster.pod("real", "a"))
    cluster.edit_quota("a", min=2, max=2)
    wait_for(lambda: review(stored()["url"].rpartition("/")[2]), "admitted")


def trusting(bundle):
    return ssl.create_default_context(cadata=b64decode(bundle).decode())


def test_a_new_leader_rewrites_only_what_differs(cluster):
    serve = cluster.serve()
    serve.kill()
    name = "quotagate-pods.pod-names-a-quota"
    narrowed = {"spec": {"matchResources": {"objectSelector": {"matchLabels": {"no": "pod"}}}}}
    cluster.patch(kinds.ADMISSION_POLICY_BINDINGS, name, narrowed)
    cluster.audit.forget()
    serve.restart()

    def rewritten():
        return {write.name for write in cluster.writes() if "admissionpolic" in write.resource}

    wait_for(rewritten, {name})
    assert "'no'" not in str(cluster.get(kinds.ADMISSION_POLICY_BINDINGS, name)["spec"])
