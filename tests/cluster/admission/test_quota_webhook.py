import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster import objects
from tests.support.cluster.objects import Q
from tests.support.cluster.other_webhook import REFUSED, STALLED, other_webhook
from tests.support.cluster.readers import is_gated
from tests.support.cluster.waiting import wait_for


def test_defaults_are_filled_in(cluster):
    cluster.serve()
    cluster.quota("p", 4, 8, is_parent=True, labels={Q + "tree-id": "pool"})
    assert cluster.get_quota("p")["metadata"]["labels"][Q + "parent"] == "koordinator-root-quota"
    child = cluster.quota("a", 1, 6, parent="p")["metadata"]
    assert child["labels"][Q + "tree-id"] == "pool"
    assert json.loads(child["annotations"][Q + "shared-weight"]) == {"cpu": "6"}


def test_a_refusal_gives_the_rule_the_names_and_the_numbers(cluster):
    cluster.serve()
    cluster.quota("dept", 10, is_parent=True)
    cluster.quota("first", 7, parent="dept")
    with pytest.raises(ApiError) as refusal:
        cluster.quota("second", 6, parent="dept")
    for part in ("siblings-min-above-parent", "dept", "second", "13", "10"):
        assert part in refusal.value.message


def test_cycles_taken_names_and_harmful_deletes_are_refused(cluster):
    cluster.serve()
    cluster.quota("top", 1, is_parent=True)
    cluster.quota("middle", 1, is_parent=True, parent="top")
    cluster.quota("busy", 0)
    cluster.pod("worker", "busy")
    cluster.wait_reason("worker")
    with pytest.raises(ApiError, match="cycle"):
        cluster.edit_quota("top", labels={Q + "parent": "middle"})
    with pytest.raises(ApiError, match="name-taken"):
        cluster.quota("top", 1, namespace="elsewhere")
    with pytest.raises(ApiError, match="delete-has-children"):
        cluster.delete(kinds.ELASTIC_QUOTAS, "top")
    with pytest.raises(ApiError, match="delete-has-pods"):
        cluster.delete(kinds.ELASTIC_QUOTAS, "busy")
    with pytest.raises(ApiError, match="delete-reserved"):
        cluster.delete(kinds.ELASTIC_QUOTAS, "koordinator-default-quota", "koordinator-system")


def test_every_edit_is_reviewed_except_our_own_status(cluster):
    cluster.node()
    serve = cluster.serve()
    cluster.quota("a", 1, 2, namespaces=["taken"])
    cluster.quota("b", 1, 2)
    cluster.pod("worker", "b")
    wait_for(lambda: cluster.used("b"), {"cpu": "1"})
    count = "quotagate_webhook_duration_seconds_count"
    reviewed = serve.metric(count, webhook="quota-rules", outcome="passed")
    cluster.pod("another", "b")
    wait_for(lambda: cluster.used("b"), {"cpu": "2"})
    assert serve.metric(count, webhook="quota-rules", outcome="passed") == reviewed
    with pytest.raises(ApiError, match="min-above-max"):
        cluster.edit_quota("b", min=3)
    with pytest.raises(ApiError, match="namespace-taken"):
        cluster.edit_quota("b", annotations={Q + "namespaces": '["taken"]'})
    with pytest.raises(ApiError, match="AlreadyExists"):
        cluster.quota("b", 1, 2)


def test_an_unreadable_quantity_is_refused_with_its_field(cluster):
    cluster.serve()
    with pytest.raises(ApiError, match=r"spec\.max.*4Gi"):
        cluster.quota("a", {}, {"memory": "4GB"})


def test_a_tree_can_be_applied_and_deleted_in_order_while_the_watch_is_silent(cluster, proxy):
    cluster.serve(kubeconfig=proxy.kubeconfig)
    proxy.silence_watches()
    cluster.quota("company", 8, is_parent=True)
    cluster.quota("dept", 8, is_parent=True, parent="company")
    cluster.quota("team", 8, parent="dept")
    with pytest.raises(ApiError, match="siblings-min-above-parent"):
        cluster.quota("too-much", 1, parent="dept")
    for name in ("team", "dept", "company"):
        assert cluster.delete(kinds.ELASTIC_QUOTAS, name)


def test_children_created_at_once_cannot_exceed_their_parents_min(cluster):
    cluster.serve()
    cluster.quota("p", 10, is_parent=True)
    children = [objects.quota(f"c{n}", 3, parent="p") for n in range(12)]
    results = cluster.create_all(kinds.ELASTIC_QUOTAS, children, return_exceptions=True)
    assert sum(isinstance(result, dict) for result in results) == 3


def test_dry_runs_and_writes_refused_after_us_leave_nothing_behind(cluster, tmp_path):
    cluster.serve()
    cluster.quota("p", 4, is_parent=True)
    cluster.create(kinds.ELASTIC_QUOTAS, objects.quota("dry", 4, parent="p"), dry_run=True)
    with (
        other_webhook(cluster, tmp_path, kinds.VALIDATING_WEBHOOKS),
        pytest.raises(ApiError, match="the other webhook"),
    ):
        cluster.quota("refused", 4, parent="p", labels=REFUSED)
    assert cluster.quota("real", 4, parent="p")["metadata"]["uid"]


def test_a_pod_right_behind_the_quota_that_binds_its_namespace_is_held(cluster, proxy):
    cluster.node()
    cluster.namespace("team")
    cluster.serve(kubeconfig=proxy.kubeconfig)
    proxy.silence_watches()
    proxy.fail(503, "PATCH", "webhookconfigurations", times=1000)
    cluster.quota("a", 0, 0, namespaces=["team"])
    assert is_gated(cluster.pod("hasty", namespace="team"))


def test_a_pod_is_not_released_as_an_outsider_while_its_quota_is_on_its_way(cluster, tmp_path):
    cluster.node()
    cluster.namespace("team")
    cluster.serve()
    with (
        other_webhook(cluster, tmp_path, kinds.VALIDATING_WEBHOOKS) as other,
        ThreadPoolExecutor() as pool,
    ):
        creating = pool.submit(cluster.quota, "a", 0, 0, namespaces=["team"], labels=STALLED)
        probe = objects.pod("probe", namespace="team")
        wait_for(lambda: is_gated(cluster.create(kinds.PODS, probe, dry_run=True)))
        cluster.pod("hasty", namespace="team")
        cluster.pod("later", spec={"schedulingGates": [{"name": objects.GATE}]})
        wait_for(lambda: not is_gated(cluster.get_pod("later")))
        other.go_on.set()
        creating.result()
    cluster.wait_reason("hasty", "NeverFits")
