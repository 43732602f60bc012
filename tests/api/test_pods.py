import tracemalloc

import pytest

from quotagate.api import keys
from quotagate.api.disruption_budgets import read_budget
from quotagate.api.objects import PodObject, typed
from quotagate.api.pods.gangs import read_pod_group
from quotagate.api.pods.placement import PREFERRED, REQUIRED
from quotagate.api.pods.pod import pod_warnings
from quotagate.api.pods.requests import effective_requests
from quotagate.engine.model.objects import CRITICAL_PRIORITY, GangSpec, Stage
from quotagate.engine.model.selectors import HostPort, Peers, PodSelector, Spread, Taint
from quotagate.service.webhook.resizing import as_resized
from tests.support.manifests.written import Q, node, pod, read_node, read_pod

GATE = [{"name": keys.GATE}]
STAMPED = {"annotations": {keys.ADMISSION: "1;fast;t"}}
NOON = "2026-01-01T12:00:00Z"
NOON_SECONDS = 1767268800


def container(cpu, **fields):
    return {"resources": {"requests": {"cpu": cpu}}, **fields}


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container("0.0004"), container("0.0004")]}, 1),
        ({"containers": [{"resources": {"limits": {"cpu": 3}}}]}, 3000),
        ({"initContainers": [container(5)]}, 5000),
        ({"initContainers": [container(2, restartPolicy="Always"), container(5)]}, 7000),
        ({"initContainers": [container(5), container(2, restartPolicy="Always")]}, 5000),
        ({"resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": "250m"}}, 4250),
        ({"resources": {"limits": {"cpu": 4}}}, 1000),
    ],
)
def test_a_pod_is_charged_its_effective_request(spec, millicores):
    assert read_pod(pod(**spec)).charge == {"cpu": millicores}


@pytest.mark.parametrize(
    ("asked", "reason", "millicores"),
    [(1, "", 2000), (8, "Deferred", 8000), (8, "Infeasible", 2000)],
)
def test_a_pod_being_resized_counts_as_the_scheduler_counts_it(asked, reason, millicores):
    status = {
        "containerStatuses": [container(2, name="main", allocatedResources={"cpu": 2})],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert read_pod(pod(requests=asked, status=status)).charge == {"cpu": millicores}


def test_the_stage_follows_the_gate_the_node_and_our_annotation():
    unschedulable = {"type": "PodScheduled", "reason": "Unschedulable", "lastTransitionTime": NOON}
    refused = {"conditions": [unschedulable]}
    pods = {
        Stage.GATED: pod(schedulingGates=GATE, metadata=STAMPED),
        Stage.UNMANAGED: pod(status=refused),
        Stage.RELEASED: pod(metadata=STAMPED),
        Stage.UNSCHEDULABLE: pod(metadata=STAMPED, status=refused),
        Stage.BOUND: pod(node="n", status={"phase": "Pending"}),
        Stage.RUNNING: pod(node="n"),
        Stage.FAILED: pod(node="n", status={"phase": "Failed"}),
    }
    assert [read_pod(each).stage for each in pods.values()] == list(pods)
    assert read_pod(pods[Stage.UNSCHEDULABLE]).since == NOON_SECONDS


def test_every_field_lands_in_its_place():
    labels = {Q + "name": "q", Q + "preemptible": "false", "pod-template-hash": "5d"}
    metadata = {
        "uid": "u",
        "labels": labels,
        "creationTimestamp": NOON,
        "deletionTimestamp": "2026-01-01T12:00:30Z",
        "ownerReferences": [{"kind": "ReplicaSet", "name": "web-ui-5d", "controller": True}],
    }
    read = read_pod(pod(node="n", priority=2 * 10**9, metadata=metadata | STAMPED))
    assert (read.uid, read.key, read.node, read.quota, read.labels) == (
        "u",
        "a/p",
        "n",
        "q",
        labels,
    )
    assert (read.created, read.grace_ends) == (NOON_SECONDS, NOON_SECONDS + 30)
    assert (read.preemptible, read.may_displace) == (False, True)
    assert (read.exempt, read.critical, read.blocked_elsewhere) == (False, False, False)
    assert (read.owner, read.deployment) == ("ReplicaSet/web-ui-5d", "web-ui")
    assert (read.tickets, read.fast, read.veto) == (("t",), True, None)


DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "d", "controller": True}]}


@pytest.mark.parametrize("namespace", ["kube-system", "operators", "team"])
def test_daemons_and_critical_pods_are_exempt_only_in_system_namespaces(namespace):
    settings, is_system = {"system_namespaces": "operators"}, namespace != "team"
    daemon = read_pod(pod(namespace=namespace, metadata=DAEMON), **settings)
    assert (daemon.exempt, daemon.daemon) == (is_system, not is_system)
    critical = read_pod(pod(namespace=namespace, priority=CRITICAL_PRIORITY), **settings)
    assert critical.critical == is_system


def test_a_mirror_pod_is_exempt_and_a_pod_that_only_names_a_daemon_set_is_no_daemon():
    assert read_pod(pod(metadata={"annotations": {keys.MIRROR: "x"}})).exempt
    assert not read_pod(pod(metadata={"ownerReferences": [{"kind": "DaemonSet"}]})).daemon


@pytest.mark.parametrize(
    ("stamp", "adopted"), [(None, True), ("1;gated;t", True), ("1;gated;t;checked", False)]
)
def test_a_daemon_or_critical_pod_that_was_never_checked_is_adopted(stamp, adopted):
    notes = {"annotations": {keys.ADMISSION: stamp} if stamp else {}}
    assert read_pod(pod(node="n", metadata=DAEMON | notes)).adopted == adopted
    assert read_pod(pod(node="n", metadata=notes, priority=CRITICAL_PRIORITY)).adopted == adopted
    assert not read_pod(pod(node="n", metadata=notes)).adopted


def test_packing_leaves_alone_a_pod_with_preferences_but_not_one_that_it_steered_itself():
    def prefers(kind, term):
        return pod(affinity={kind: {PREFERRED: [{"weight": 1, **term}]}})

    zone = {"key": "zone", "operator": "In", "values": ["a"]}
    spread = {"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    for manifest, expected in (
        (pod(), False),
        (prefers("nodeAffinity", {"preference": {"matchFields": [zone]}}), False),
        (prefers("nodeAffinity", {"preference": {"matchExpressions": [zone]}}), True),
        (prefers("podAntiAffinity", {"podAffinityTerm": {"topologyKey": "zone"}}), True),
        (pod(topologySpreadConstraints=[spread]), True),
    ):
        assert read_pod(manifest).placement.has_preferences == expected


def test_another_gate_or_an_absent_scheduler_blocks_a_pod():
    koord = pod(schedulerName="koord-scheduler")
    assert read_pod(koord).blocked_elsewhere
    assert not read_pod(koord, rewrite_koord_scheduler=False).blocked_elsewhere
    assert read_pod(pod(schedulingGates=[*GATE, {"name": "other"}])).other_gates == ("other",)
    assert not read_pod(pod(schedulingGates=GATE)).blocked_elsewhere


def test_an_unreadable_pod_gets_a_veto_that_names_the_field():
    assert "spec.containers[0].resources: requests: cpu" in read_pod(pod(requests="1e999")).veto
    gang = read_pod(pod(metadata={"annotations": {keys.GANG_NAME: "g", keys.GANG_MIN: "many"}}))
    assert keys.GANG_MIN in gang.veto
    assert gang.charge == {"cpu": 1000}


def test_equal_values_are_shared_between_pods():
    one, two = (
        read_pod(pod(n, metadata={"labels": {"a": "b"}}, nodeSelector={"x": "y"})) for n in "12"
    )
    assert one.charge is one.requests is two.charge
    assert one.labels is two.labels
    assert one.placement is two.placement


def test_placement_follows_selector_affinity_and_tolerations():
    terms = [
        {"matchExpressions": [{"key": "gpus", "operator": "Gt", "values": ["4"]}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]},
    ]
    allows = read_pod(
        pod(
            nodeSelector={"zone": "a"},
            affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}},
            tolerations=[{"key": "gpu", "operator": "Exists"}],
        )
    ).placement.allows
    assert allows("n", {"zone": "a"}, (Taint("gpu", "x"),))
    assert allows("m", {"zone": "a", "gpus": "8"}, ())
    assert not allows("m", {"zone": "a", "gpus": "2"}, ())
    assert not allows("n", {"zone": "b"}, ())
    assert not allows("n", {"zone": "a"}, (Taint("other"),))


def test_a_pod_with_too_many_rules_about_other_pods_waits_unless_it_runs_already():
    def with_rules(count, **fields):
        terms = [{"topologyKey": f"key{number}"} for number in range(count)]
        return read_pod(pod(affinity={"podAntiAffinity": {REQUIRED: terms}}, **fields))

    assert with_rules(32).veto is None
    for refused in (with_rules(33), with_rules(33, node="n0")):
        assert "33 required rules about other pods, where the limit is 32" in refused.veto
        assert refused.placement.peers is None
    running = with_rules(33, node="n0", metadata={"creationTimestamp": "2027-01-01T00:00:00Z"})
    assert (running.veto, len(running.placement.peers.anti_affinity)) == (None, 33)


def test_rules_among_pods_are_read_as_the_api_server_will_store_them():
    term = {"topologyKey": "rack", "labelSelector": {}, "mismatchLabelKeys": ["team", "absent"]}
    spread = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["team"], "maxSkew": 2}
    manifest = pod(
        metadata={"labels": {"team": "x"}},
        hostNetwork=True,
        containers=[{"ports": [{"containerPort": 80, "hostIP": "0.0.0.0"}]}],
        initContainers=[{"ports": [{"hostPort": 81}]}],
        affinity={"podAntiAffinity": {REQUIRED: [term | {"namespaceSelector": {}}]}},
        topologySpreadConstraints=[spread, {"whenUnsatisfiable": "ScheduleAnyway"}],
    )
    placement = read_pod(manifest).placement
    assert placement.unmodelled == ()
    assert placement.peers == Peers(
        ports=(HostPort(80),),
        anti_affinity=(PodSelector("rack", (("team", "NotIn", ("x",)),), None),),
        spread=(Spread(PodSelector("zone", (("team", "In", ("x",)),), frozenset("a")), 2),),
    )
    assert read_pod(pod(volumes=[{"emptyDir": {}}])).placement.peers is None


def test_a_pod_with_a_claim_is_not_taken_for_one_that_is_otherwise_alike():
    plain, claiming = (pod(volumes=[{kind: {}}]) for kind in ("emptyDir", "ephemeral"))
    assert read_pod(plain).placement.unmodelled == ()
    assert read_pod(claiming).placement.unmodelled


@pytest.mark.parametrize(("asked", "infeasible", "charged"), [(2, False, 8), (60, True, 8)])
def test_a_pod_level_resize_is_charged_what_the_node_has_granted(asked, infeasible, charged):
    pending = {"type": "PodResizePending", "reason": "Infeasible" if infeasible else "Deferred"}
    status = {"phase": "Running", "resources": {"requests": {"cpu": 8}}, "conditions": [pending]}
    manifest = pod(node="n", status=status, resources={"requests": {"cpu": asked}})
    assert read_pod(manifest).charge == {"cpu": 1000 * charged}


def test_a_resize_that_adds_a_pod_level_request_is_seen():
    stored, sent = (
        typed(pod(**s), PodObject) for s in ({}, {"resources": {"requests": {"cpu": 60}}})
    )
    assert effective_requests(as_resized(stored, sent)).total == {"cpu": 60_000}


@pytest.mark.parametrize(
    ("labels", "annotations", "spec"),
    [
        ({keys.POD_GROUP: "g"}, {keys.GANG_NAME: "other", keys.GANG_MIN: "9"}, None),
        ({keys.UPSTREAM_POD_GROUP: "g"}, {}, None),
        ({keys.OLD_GANG_NAME: "g", keys.OLD_GANG_MIN: "3"}, {keys.GANG_MIN: "9"}, GangSpec(3)),
        ({}, {keys.GANG_NAME: "g", keys.GANG_MIN: "2", keys.GANG_WAIT: "2m"}, GangSpec(2, 120)),
        ({}, {keys.GANG_NAME: "g", keys.GANG_MIN: "2", keys.GANG_WAIT: "soon"}, GangSpec(2)),
    ],
)
def test_each_way_of_declaring_a_gang_is_read(labels, annotations, spec):
    read = read_pod(pod(metadata={"labels": labels, "annotations": annotations}))
    assert (read.gang, read.gang_spec) == ("g", spec)


def test_a_pod_group_gives_its_settings():
    annotations = {keys.GANG_GROUPS: '["a/h","a/g"]', keys.OLD_GANG_MATCH_POLICY: "only-waiting"}
    metadata = {"name": "g", "namespace": "a", "annotations": annotations}
    group = {"metadata": metadata, "spec": {"minMember": 4, "scheduleTimeoutSeconds": 30}}
    assert read_pod_group(group) == ("a/g", GangSpec(4, 30, ("a/g", "a/h"), once_satisfied=False))


def test_keys_with_no_effect_get_a_warning():
    labels = {Q + "nmae": "q", "quota.scheduling.koordinator.io/name": "q", keys.GANG_NAME: "g"}
    labels |= {"example.com/quota": "x", "app": "y"}
    manifest = pod(metadata={"labels": labels})
    first, second, third = pod_warnings(typed(manifest, PodObject))
    assert first.endswith(f"did you mean {Q}name?")
    assert second.endswith(f"did you mean {Q}name?")
    assert third.endswith("it must be an annotation")


def test_a_budget_follows_its_status_or_else_the_pods():
    running = [read_pod(pod(node="n"))] * 4
    budget = {"metadata": {"name": "b"}, "spec": {"selector": {}, "minAvailable": "60%"}}
    assert read_budget(budget, running).allowed == 1
    assert read_budget(budget | {"status": {"disruptionsAllowed": 3}}, running).allowed == 3
    assert read_budget({"metadata": {}, "spec": {"maxUnavailable": 2}}, running).selector != ()


def test_a_cordon_is_a_taint_and_a_node_that_is_not_ready_is_unusable():
    assert read_node(node("n", 4))[0].usable
    cordoned, _ = read_node(node("n", 4, unschedulable=True))
    assert cordoned.usable
    assert cordoned.taints == (Taint("node.kubernetes.io/unschedulable"),)
    assert not read_node(node("n", 4, conditions=[{"type": "Ready", "status": "Unknown"}]))[
        0
    ].usable


def test_large_pods_that_come_and_go_do_not_fill_the_caches():
    tracemalloc.start()
    for number in range(60):
        read_pod(pod(nodeSelector={"key": str(number).ljust(2**19)}))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 16 * 2**20


@pytest.mark.parametrize("reported", ["resources", "allocatedResources"])
def test_the_overhead_in_a_pods_own_status_is_not_charged_twice(reported):
    held = {"cpu": "8250m"}
    status = {"phase": "Running", reported: {"requests": held} if reported == "resources" else held}
    sizes = {"resources": {"requests": {"cpu": 2}}, "overhead": {"cpu": "250m"}}
    assert read_pod(pod(node="n", status=status, **sizes)).charge == {"cpu": 8250}


def test_a_pod_level_limit_of_huge_pages_is_the_request_whatever_the_containers_ask():
    manifest = pod(
        requests={"hugepages-2Mi": "2Mi"}, resources={"limits": {"hugepages-2Mi": "8Mi"}}
    )
    assert read_pod(manifest).charge == {"hugepages-2Mi": 8 * 2**20}
