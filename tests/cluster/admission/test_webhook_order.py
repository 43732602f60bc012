"""Whatever other webhooks do to a pod after quotagate has seen it, the quota's max holds."""

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster import objects
from tests.support.cluster.other_webhook import (
    GIVEN_A_SIDECAR,
    GIVEN_A_VARIABLE,
    other_webhook,
    relabelled,
)
from tests.support.cluster.readers import is_gated
from tests.support.cluster.waiting import wait_for

DEFAULT = "koordinator-default-quota"
DONE = {"quotagate.io/review": "done"}


def start(cluster, *flags):
    cluster.node("node")
    serve = cluster.serve(*flags)
    cluster.edit_quota(DEFAULT, annotations={objects.ALLOWED: '["*"]'})
    cluster.quota("a", 2, 2, namespaces=["team"], allows=["*"])
    cluster.quota("roomy", 20, 20, allows=["*"])
    for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
        wait_for(lambda kind=kind: "team" in str(cluster.get(kind, "quotagate")["webhooks"]))
    return serve


def test_a_pod_that_a_later_webhook_puts_in_a_quota_is_held_by_it(cluster, tmp_path):
    serve = start(cluster)
    with other_webhook(cluster, tmp_path):
        cluster.pod("fits", cpu=2, labels=relabelled("a"))
        cluster.wait_running("fits")
        for name, label, namespace, labels in (
            ("unlabelled", None, "default", relabelled("a")),
            ("reserved", DEFAULT, "default", relabelled("a")),
            ("moved", "roomy", "default", relabelled("a")),
            ("unlabelled-again", "roomy", "team", relabelled(None)),
            ("reserved-no-more", DEFAULT, "team", relabelled(None)),
            ("copied", None, "default", relabelled("a") | DONE),
        ):
            pod = cluster.pod(name, label, namespace=namespace, labels=labels)
            assert is_gated(pod), name

        # In the second round the other webhook has the last word, and nobody can add a gate.
        for label, more in ((None, {}), (None, DONE), (DEFAULT, {}), ("roomy", {})):
            with pytest.raises(ApiError, match="sorts before 'quotagate'"):
                cluster.pod("too-late", label, labels=relabelled("roomy", "a") | more)
        wait_for(lambda: cluster.amounts("a", "child-request"), {"cpu": "8"})
        wait_for(lambda: [cluster.used("a"), cluster.used("roomy")], [{"cpu": "2"}, {"cpu": "0"}])

        serve.kill()
        for labels in (relabelled("a"), relabelled("a") | DONE):
            with pytest.raises(ApiError, match="so-quotagate-must-be-running"):
                cluster.pod("in-an-outage", labels=labels)
        cluster.pod("outside", labels=GIVEN_A_VARIABLE)
    cluster.wait_running("outside")
    assert cluster.evictions() == []


def test_failing_open_lets_no_late_label_pass_a_max_while_quotagate_is_up(cluster, tmp_path):
    serve = start(cluster, "--fail-open")
    # The second one's change gives the first one another turn, after our last.
    with other_webhook(cluster, tmp_path, count=2):
        cluster.pod("fits", "a", cpu=2)
        assert is_gated(cluster.pod("in-time", labels=relabelled("a")))
        for label, more in ((None, {}), (None, DONE), (DEFAULT, {}), ("roomy", {})):
            with pytest.raises(ApiError, match="sorts before 'quotagate'"):
                cluster.pod("too-late", label, labels=relabelled(label, label, "a") | more)
        cluster.pod("outside", labels=GIVEN_A_VARIABLE)
        cluster.wait_running("outside")
        wait_for(lambda: cluster.used("a"), {"cpu": "2"})

        serve.kill()
        assert not is_gated(cluster.pod("in-an-outage", labels=relabelled(None, None, "a")))


def test_a_pod_that_leaves_its_quota_and_joins_a_full_one_unseen_is_evicted(cluster, tmp_path):
    start(cluster)
    cluster.pod("fits", "a", cpu=2)
    cluster.wait_running("fits")
    with other_webhook(cluster, tmp_path, count=2):
        assert not is_gated(cluster.pod("out-and-in", "roomy", labels=relabelled(None, None, "a")))
    cluster.wait_gone("out-and-in")
    wait_for(lambda: [cluster.used("a"), cluster.used("roomy")], [{"cpu": "2"}, {"cpu": "0"}])


def test_a_pod_that_is_reviewed_twice_is_given_room_once(cluster, tmp_path):
    start(cluster)
    placed = {"nodeName": "node"}
    with other_webhook(cluster, tmp_path):
        cluster.pod("placed", "a", cpu=2, spec=placed, labels=GIVEN_A_VARIABLE)
        cluster.quota("b", 2, 2)
        cluster.pod("grown", "b", spec=placed, labels=GIVEN_A_SIDECAR)
        cluster.quota("c", 2, 2)
        generated = objects.pod("", "c", cpu=2, spec=placed, labels=GIVEN_A_VARIABLE)
        generated["metadata"]["generateName"] = "generated-" + "x" * 60
        cluster.create(kinds.PODS, generated)
    cluster.wait_running("", 3)
    wait_for(lambda: [cluster.used(name) for name in "abc"], [{"cpu": "2"}] * 3)


def test_a_copy_cannot_use_the_room_of_a_pod_that_the_watch_has_yet_to_show(cluster, proxy):
    cluster.node()
    cluster.serve(kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 1, 1)
    wait_for(lambda: cluster.used("a"), {"cpu": "0"})
    proxy.silence_watches()
    body = objects.pod("", "a")
    body["metadata"]["generateName"] = "twin-"
    first = cluster.create(kinds.PODS, body)
    assert not is_gated(first)
    body["metadata"] |= {key: first["metadata"][key] for key in ("labels", "annotations")}
    assert is_gated(cluster.create(kinds.PODS, body))
