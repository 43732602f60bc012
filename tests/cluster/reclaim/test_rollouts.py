"""A team at its min updates a Deployment while borrowers fill the rest."""

from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU
from tests.support.cluster.hardware import wait_capacity
from tests.support.cluster.waiting import wait_for, wait_for_the_next_second


def full(cluster, **options):
    cluster.serve()
    cluster.nodes(2, gpu=8)
    cluster.quota("a", {GPU: 8})
    cluster.quota("b", {GPU: 0})
    wait_capacity(cluster, {GPU: 16})
    cluster.deployment("web", "a", 2, gpu=4, **options)
    old = cluster.wait_running("web", 2)
    cluster.deployment("borrower", "b", 2, gpu=4)
    cluster.wait_running("borrower", 2)
    return old


def update(cluster, spec):
    template = {"metadata": {"labels": {"version": "2"}}, "spec": spec}
    cluster.patch(kinds.DEPLOYMENTS, "web", {"spec": {"template": template}})


def test_the_rollout_ends_with_two_replicas_ready_throughout(cluster):
    old, fewest = full(cluster), []
    update(cluster, {})

    def has_ended():
        running = cluster.running("web")
        fewest.append(len(running))
        return len(running) == 2 and set(old).isdisjoint(cluster.states("web"))

    wait_for(has_ended)
    assert min(fewest) == 2
    cluster.wait_running("borrower", 2)
    assert all(name.startswith("borrower") for name in cluster.evictions())


def test_new_pods_that_never_become_ready_keep_nothing_from_an_owner(cluster):
    surge = {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}
    old = full(cluster, strategy=surge)
    wait_for_the_next_second()
    update(cluster, {"readinessGates": [{"conditionType": "example.com/never"}]})
    cluster.wait_running("web", 3)
    (waiting,) = cluster.wait_gated("web", 1)
    cluster.wait_reason(waiting, "RolloutStalled", saying="maxUnavailable")
    assert "No change is needed" not in cluster.quotagate("explain", waiting).stdout
    cluster.quota("owner", {GPU: 8})
    cluster.pods("mine", 2, "owner", gpu=4)
    cluster.wait_running("mine", 2)
    for name in cluster.wait_gated("web", 2):
        cluster.wait_reason(name, "RolloutStalled")
    assert cluster.running("web") == old
    assert len(cluster.evictions()) == 3
