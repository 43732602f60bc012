from quotagate.kube.resources import ELASTIC_QUOTAS
from tests.support.cluster.objects import Q
from tests.support.cluster.waiting import wait_for

ACTIONS = "quotagate_shadow_actions_total"


def findings(serve, action):
    return [each for each in serve.json("/shadow")["findings"] if each["action"] == action]


def wait_findings(serve, action, count):
    wait_for(lambda: len(findings(serve, action)), count)
    return findings(serve, action)


def test_shadow_reports_gates_refusals_and_evictions_and_does_none_of_them(cluster):
    cluster.node(cpu=12)
    cluster.quota("owner", 8, 12)
    cluster.quota("borrower", 2, 10)
    cluster.quota("parent", 0, 12, is_parent=True)
    cluster.pods("old", 2, "borrower")
    cluster.wait_running("old", 2)
    cluster.audit.forget()
    serve = cluster.serve("--shadow")

    cluster.pods("new", 10, "borrower")
    cluster.wait_running("new", 10)
    gated = wait_findings(serve, "gate", 2)
    assert {(each["quota"], each["reason"]) for each in gated} == {("borrower", "AtMax")}
    wait_for(lambda: serve.metric(ACTIONS, action="admit", quota="borrower"), 8)

    cluster.pod("claim", "owner", cpu=3)
    evicted = wait_findings(serve, "evict", 3)
    assert {(each["quota"], each["for_pod"]) for each in evicted} == {("borrower", "default/claim")}

    cluster.pod("misplaced", "parent", cpu=0)
    cluster.quota("upside-down", 5, 1)
    refused = {each["name"]: each["reason"] for each in wait_findings(serve, "refuse", 2)}
    assert refused == {"default/misplaced": "ParentQuota", "default/upside-down": "min-above-max"}

    assert serve.metric(ACTIONS, action="evict") == 3
    assert "would evict Pod default/" in serve.logs()
    assert all(each["message"].startswith("It would be evicted to make") for each in evicted)
    assert len(cluster.running()) >= 12
    assert cluster.gated() == []
    assert cluster.condition("claim") is None
    assert serve.stop() == 0
    assert cluster.writes() == []


def test_shadow_reports_a_planned_reclaim_for_a_pod_that_starts_without_it(cluster):
    cluster.node(cpu=100)
    cluster.quota("parent", 4, 4, is_parent=True)
    cluster.quota("a", 2, 4, parent="parent")
    cluster.quota("b", 2, 4, parent="parent")
    cluster.pods("b", 4, "b")
    cluster.wait_running("b", 4)
    serve = cluster.serve("--shadow", "--reclaim-delay", "1h")
    cluster.pod("a", "a")
    cluster.wait_running("a")
    [evicted] = wait_findings(serve, "evict", 1)
    assert (evicted["quota"], evicted["for_pod"]) == ("b", "default/a")


def test_shadow_reports_where_koordinator_wrote_another_runtime_until_they_agree(cluster):
    cluster.node(cpu=10)
    cluster.quota("agrees", 4, annotations={Q + "runtime": '{"cpu":"1000m","pods":"3"}'})
    cluster.quota("differs", 4, annotations={Q + "runtime": '{"cpu":"5"}'})
    cluster.quota("unwritten", 1)
    for quota in ("agrees", "differs", "unwritten"):
        cluster.pod(quota, quota)
    serve = cluster.serve("--shadow")
    difference = {"quota": "differs", "resource": "cpu", "quotagate": 1000, "koordinator": 5000}
    expected = {"compared": 2, "differing": 1, "differences": [difference]}
    wait_for(lambda: serve.json("/shadow")["runtimes"], expected)
    assert serve.metric("quotagate_shadow_runtime_difference", quota="differs") == -4000
    wait_for(lambda: "would be 1, and Koordinator has written 5" in serve.logs())
    agreed = {"metadata": {"annotations": {Q + "runtime": '{"cpu":"1"}'}}}
    cluster.patch(ELASTIC_QUOTAS, "differs", agreed)
    wait_for(lambda: serve.json("/shadow")["runtimes"]["differences"], [])
