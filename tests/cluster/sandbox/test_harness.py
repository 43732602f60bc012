from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from quotagate.settings.decisions import SETTINGS
from quotagate.settings.kinds import DURATION
from tests.support.cluster import objects
from tests.support.cluster.harness import SHORTER_TIMES
from tests.support.cluster.waiting import wait_for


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


def test_serve_runs_as_it_is_shipped_but_for_shorter_times(cluster):
    kind_of = {f"--{each.name}": each.kind for each in SETTINGS}
    assert {kind_of[flag] for flag in SHORTER_TIMES[::2]} == {DURATION}
    cluster.serve()
    assert cluster.get(kinds.ADMISSION_POLICY_BINDINGS, "quotagate-pods.pod-names-a-quota")


def test_an_update_that_meets_another_write_is_made_again(cluster):
    cluster.create(kinds.CONFIG_MAPS, {"metadata": objects.metadata("shared")})

    def edit(stored):
        cluster.patch(kinds.CONFIG_MAPS, "shared", {"data": {"theirs": "1"}})
        stored["data"] = stored.get("data", {}) | {"ours": "1"}

    assert cluster.update(kinds.CONFIG_MAPS, "shared", edit)["data"] == {"theirs": "1", "ours": "1"}
