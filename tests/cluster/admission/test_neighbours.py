"""Other controllers that people run in the same cluster."""

from quotagate.kube import resources as kinds
from tests.support.cluster.readers import is_gated
from tests.support.cluster.tenant import TEAM, tenant_of
from tests.support.cluster.waiting import wait_for

KRUISE = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "DaemonSet", "name": "d", "uid": "1"}


def enforce_like_aks(cluster):
    """Returns how many webhook configurations it changed."""
    added = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
    changed = 0

    def narrow(stored):
        for webhook in stored["webhooks"]:
            webhook["namespaceSelector"].setdefault("matchExpressions", []).append(added)

    for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
        for stored in cluster.list(kind):
            annotations = stored["metadata"].get("annotations", {})
            if annotations.get("admissions.enforcer/disabled") != "true":
                cluster.update(kind, stored["metadata"]["name"], narrow)
                changed += 1
    return changed


def test_the_admissions_enforcer_of_aks_is_told_to_leave_our_webhooks_alone(cluster):
    cluster.serve()
    assert cluster.get(kinds.MUTATING_WEBHOOKS, "quotagate")
    assert enforce_like_aks(cluster) == 0


def test_a_daemon_set_of_another_api_group_is_an_ordinary_workload(cluster):
    cluster.node()
    cluster.quota("a", 1, 1, namespaces=[TEAM])
    # Failing open, the admission policy looks at new pods too.
    cluster.serve("--fail-open")
    owner = KRUISE | {"controller": True}
    with tenant_of(cluster) as kruise:
        kruise.pod("first", owners=[owner])
        assert is_gated(kruise.pod("second", owners=[owner]))
    wait_for(lambda: cluster.used("a"), {"cpu": "1"})
