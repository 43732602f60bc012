from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.cluster import objects
from tests.cluster.waiting import wait_for


def pods_are_refused(cluster):
    try:
        cluster.create(kinds.PODS, objects.pod("probe"), dry_run=True)
    except ApiError:
        return True
    return False


def test_a_reset_leaves_nothing_for_the_next_test(cluster):
    cluster.node()
    cluster.namespace("team", {"tier": "gold"})
    cluster.job("job", pods=3, terminate_after="never", namespace="team")
    cluster.deployment("web", replicas=20)
    cluster.wait_running(count=23)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]},
        "validations": [{"expression": "false"}],
    }
    binding = {"policyName": "no-pods", "validationActions": ["Deny"]}
    name = {"metadata": {"name": "no-pods"}}
    cluster.create(kinds.ADMISSION_POLICIES, name | {"spec": policy})
    cluster.create(kinds.ADMISSION_POLICY_BINDINGS, name | {"spec": binding})
    wait_for(lambda: pods_are_refused(cluster))

    cluster.close()

    assert not pods_are_refused(cluster)
    for kind in (kinds.PODS, kinds.NODES, kinds.JOBS, kinds.REPLICA_SETS, kinds.ADMISSION_POLICIES):
        assert cluster.list(kind) == []
    assert cluster.events(reason="Scheduled") == []
    assert "tier" not in cluster.get(kinds.NAMESPACES, "team")["metadata"]["labels"]
