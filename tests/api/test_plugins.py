import pytest

from quotagate.api import keys
from quotagate.common.errors import InputError
from quotagate.engine.engine import Engine
from quotagate.engine.model.objects import QuotaSpec
from quotagate.engine.model.policy import Policy
from tests.plugin_package.installing import install_into
from tests.support.manifests.written import node, pod, quota, read_node, read_pod, read_quota

SANDBOX = {"plugins": "sandbox-memory", "plugin_options": "{sandbox-memory: {bytes: 100}}"}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install_into(tmp_path))


def test_old_resource_names_are_renamed_for_the_quota_but_not_for_the_scheduler():
    old = {"koordinator.sh/batch-cpu": 5, "kubernetes.io/rdma": 1}
    new = {"kubernetes.io/batch-cpu": 5, "koordinator.sh/rdma": 1}
    read, (machine, _) = read_pod(pod(requests=old)), read_node(node("n", old))
    assert (read.requests, read.charge) == (machine.allocatable, machine.capacity) == (old, new)
    assert read_pod(pod(requests=old | new)).charge == old | new
    assert list(read_quota(quota("q", max=old)).spec.max) == [
        "kubernetes.io/batch-cpu",
        "kubernetes.io/rdma",
    ]


def test_resources_that_are_renamed_alike_add_up():
    flags = {"rename_resources": "a.io/gpu=any.io/gpu,b.io/gpu=any.io/gpu"}
    both = {"a.io/gpu": 8, "b.io/gpu": 1}
    assert read_pod(pod(requests=both), **flags).charge == {"any.io/gpu": 9}
    assert read_node(node("n", both), **flags)[0].capacity == {"any.io/gpu": 9}


def test_resources_are_replaced_only_when_that_is_turned_on():
    annotations = {keys.REPLACE_RESOURCES: "cpu:kubernetes.io/batch-cpu,memory:"}
    manifest = pod(requests={"cpu": "1.5", "memory": 9}, metadata={"annotations": annotations})
    assert read_pod(manifest).charge == {"cpu": 1500, "memory": 9}
    assert read_pod(manifest, replace_resources=True).charge == {"kubernetes.io/batch-cpu": 1500}


@pytest.mark.parametrize(
    ("reservation", "cpu"),
    [
        ('{"resources":{"cpu":"2"}}', 6000),
        ('{"resources":{"cpu":"2"},"reservedCPUs":"0-2,2,7"}', 4000),
        ('{"resources":{"cpu":"2"},"applyPolicy":"ReservedCPUsOnly"}', 8000),
        ('{"resources":{"cpu":"20"}}', 0),
    ],
)
def test_a_node_reservation_lowers_capacity(reservation, cpu):
    read, fault = read_node(node("n", 8, annotations={keys.NODE_RESERVATION: reservation}))
    assert (read.capacity or read.allocatable, fault) == ({"cpu": cpu}, None)


def test_a_malformed_reservation_is_reported_and_passed_over():
    read, fault = read_node(node("n", 8, annotations={keys.NODE_RESERVATION: "{"}))
    assert read.capacity is None
    assert keys.NODE_RESERVATION in fault


def test_overhead_and_terminating_pods_can_go_uncharged():
    manifest = pod(overhead={"cpu": "250m"}, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    assert read_pod(manifest).charge == {"cpu": 1250}
    assert read_pod(manifest, ignore_overhead=True).charge == {"cpu": 1000}
    assert read_pod(manifest, ignore_terminating=True, surcharges="[add: {cpu: 1}]").charge == {}


def test_a_surcharge_applies_to_pods_that_match():
    surcharges = (
        "[{runtime-class: kata, add: {memory: 1Ki}},"
        " {selector: {matchLabels: {mesh: 'on'}}, add: {cpu: 0.1}}]"
    )
    both = pod(runtimeClassName="kata", metadata={"labels": {"mesh": "on"}})
    assert read_pod(both, surcharges=surcharges).charge == {"cpu": 1100, "memory": 1024}
    assert read_pod(pod(), surcharges=surcharges).charge == {"cpu": 1000}


def test_koordinator_labels_can_set_priority_and_preemption():
    labels = {keys.PRIORITY_CLASS: "koord-mid", keys.PREEMPTION_POLICY: "Never"}
    manifest = pod(metadata={"labels": labels})
    plain = read_pod(manifest)
    read = read_pod(manifest, koordinator_priority=True, preemption_policy_label=True)
    assert (plain.priority, plain.may_displace) == (0, True)
    assert (read.priority, read.may_displace) == (7500, False)


def test_an_installed_package_decorates_and_checks(installed):
    assert read_pod(pod(), **SANDBOX).charge == {"cpu": 1000, "memory": 100}
    assert read_node(node("n", 8), plugins="spare-core")[0].capacity == {"cpu": 7000}
    assert "add the label cost-centre" in read_pod(pod(), plugins="cost-centre").veto
    assert not read_pod(pod(metadata={"labels": {"cost-centre": "7"}}), plugins="cost-centre").veto


@pytest.mark.parametrize(("value", "cause"), [("lots", "ValueError"), ("-5", "it returned")])
def test_a_plug_in_that_fails_holds_that_pod_alone(installed, value, cause):
    broken = read_pod(
        pod(metadata={"annotations": {"example.com/sandbox-bytes": value}}), **SANDBOX
    )
    assert f"plug-in sandbox-memory failed: {cause}" in broken.veto
    assert broken.charge == {"cpu": 1000}
    assert read_pod(pod(), **SANDBOX).veto is None


def test_a_misspelt_plug_in_is_refused_at_start(installed):
    with pytest.raises(InputError, match="did you mean cost-centre"):
        read_pod(pod(), plugins="cost-center")


@pytest.mark.parametrize(
    "later", [{}, SANDBOX | {"plugin_options": "{sandbox-memory: {bytes: 7}}"}]
)
def test_a_pod_is_refunded_in_full_after_its_decorator_is_changed_or_removed(installed, later):
    engine = Engine(Policy(check_nodes=False))
    engine.set_quota(QuotaSpec("a", max={"cpu": 4000, "memory": 1000}, namespace="a"))
    engine.set_pod(read_pod(pod(node="n", metadata={"uid": "u"}), **SANDBOX), 0)
    assert engine.figures("a").used == {"cpu": 1000, "memory": 100}
    finished = pod(node="n", metadata={"uid": "u"}, status={"phase": "Succeeded"})
    engine.set_pod(read_pod(finished, **later), 1)
    assert engine.figures("a").used == {"cpu": 0, "memory": 0}


@pytest.mark.parametrize(
    ("requests", "labels", "priority"),
    [
        ({"cpu": "1"}, {}, 9500),
        ({"nvidia.com/gpu": "1"}, {}, 5500),
        ({"cpu": "1"}, {keys.QOS_CLASS: "BE"}, 5500),
        ({"nvidia.com/gpu": "1"}, {keys.QOS_CLASS: "LSR"}, 9500),
        ({"cpu": "1"}, {keys.PRIORITY_CLASS: "koord-free", keys.QOS_CLASS: "LS"}, 3500),
    ],
)
def test_without_those_labels_a_pod_ranks_by_its_qos_and_displaces_nobody(
    requests, labels, priority
):
    manifest = pod("p", "n", requests, metadata={"labels": labels})
    read = read_pod(manifest, koordinator_priority=True, preemption_policy_label=True)
    assert (read.priority, read.may_displace) == (priority, False)
    labels = labels | {keys.PREEMPTION_POLICY: "PreemptLowerPriority"}
    assert read_pod(pod(metadata={"labels": labels}), preemption_policy_label=True).may_displace
