"""With no replica up, and after switching off."""

import pytest

from quotagate.api.own_objects import own_metadata
from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster.objects import GATE
from tests.support.cluster.readers import is_gated
from tests.support.cluster.scenes import one_running_and_one_gated
from tests.support.cluster.waiting import wait_for

HOME = "quotagate-system"


def admission_objects(cluster):
    admission = (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS, kinds.ADMISSION_POLICIES)
    return [each["metadata"]["name"] for kind in admission for each in cluster.list(kind)]


def test_an_outage_refuses_only_new_pods_of_a_quota(cluster):
    one_running_and_one_gated(cluster).kill()
    for quota, namespace in (("a", "default"), (None, "team"), ("", "team")):
        with pytest.raises(ApiError, match="so-quotagate-must-be-running"):
            cluster.pod("refused", quota, namespace=namespace)
    cluster.pod("free-outside")
    cluster.pod("free-default", "koordinator-default-quota")
    cluster.pod("free-system", "a", namespace="kube-system")
    cluster.pod("free-own", "a", namespace=HOME)
    cluster.wait_running("free", 4)
    cluster.patch(kinds.PODS, "a-0", {"metadata": {"labels": {"still": "editable"}}})
    cluster.delete_pod("a-0")
    cluster.delete_pod("a-1")
    cluster.wait_gone("a-")
    assert cluster.delete(kinds.ELASTIC_QUOTAS, "a")


def test_a_hung_replica_does_not_stop_pods_outside_every_quota(cluster):
    cluster.node()
    cluster.serve().pause()
    cluster.pod("outside")
    cluster.wait_running("outside")


def test_when_failing_open_pods_are_let_in_and_counted_afterwards(cluster):
    serve = one_running_and_one_gated(cluster, "--fail-open")
    serve.kill()
    cluster.pod("unchecked", "a")
    cluster.wait_running("unchecked")
    serve.restart()
    wait_for(lambda: cluster.used("a"), {"cpu": "2"})
    assert cluster.evictions() == []


@pytest.mark.parametrize("alive", [True, False])
def test_uninstall_frees_every_pod_keeps_the_quotas_and_stays_done(cluster, alive):
    serve = one_running_and_one_gated(cluster)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [{"expression": "true"}],
    }
    cluster.create(kinds.ADMISSION_POLICIES, {"metadata": own_metadata("guard"), "spec": policy})
    if not alive:
        serve.kill()
    cluster.quotagate("uninstall", "--yes")
    assert cluster.gated() == admission_objects(cluster) == []
    assert cluster.get_quota("a")
    cluster.wait_running("a", 2)
    assert cluster.condition("a-1") is None

    serve.restart(wait=False)
    wait_for(lambda: "switched off" in serve.logs() and '"leading"' in serve.logs())
    assert cluster.quotagate("uninstall", "--yes").stdout == "Ungated 0 waiting pods\n"
    assert not is_gated(cluster.pod("free", "a"))


def test_uninstall_does_nothing_unconfirmed(cluster):
    done = cluster.quotagate("uninstall", check=False)
    assert (done.returncode, "--yes" in done.stderr) == (2, True)
    assert cluster.list(kinds.CONFIG_MAPS, HOME, fields="metadata.name=quotagate-off") == []


def test_one_kubectl_command_switches_off_and_another_on_again(cluster):
    serve = one_running_and_one_gated(cluster)
    cluster.kubectl("-n", HOME, "create", "configmap", "quotagate-off")
    cluster.wait_running("a", 2)
    assert admission_objects(cluster) == []
    assert not serve.ready()

    cluster.kubectl("-n", HOME, "delete", "configmap", "quotagate-off")
    wait_for(serve.ready)
    assert is_gated(cluster.pod("held", "a"))
    wait_for(lambda: cluster.used("a"), {"cpu": "2"})


def test_a_malformed_pod_stored_during_an_outage_affects_itself_alone(cluster):
    cluster.node()
    cluster.quota("a", 2, 2)
    gated = {"spec": {"schedulingGates": [{"name": GATE}]}}
    cluster.pod("huge", "a", memory="1e40", **gated)
    cluster.pod("gang", "a", gang="g", gang_size="many", **gated)
    cluster.pod("stamp", "a", annotations={"quotagate.io/admission": "\x00;" * 9999}, **gated)
    cluster.serve()
    cluster.pod("sound", "a")
    cluster.wait_running("s", 2)
    cluster.wait_reason("huge", saying="above the largest quantity")
    cluster.wait_reason("gang", saying="is not a number of pods")
    wait_for(lambda: cluster.used("a"), {"cpu": "2"})
