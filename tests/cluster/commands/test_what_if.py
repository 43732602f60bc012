import json

from quotagate.kube.resources import ELASTIC_QUOTAS, PODS
from tests.support.cluster import objects
from tests.support.cluster.waiting import wait_for


def as_file(quotas=(), pods=()):
    items = [
        {"apiVersion": resource.api_version, "kind": resource.kind} | body
        for resource, bodies in ((ELASTIC_QUOTAS, quotas), (PODS, pods))
        for body in bodies
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def plan(cluster, edit, **options):
    return cluster.quotagate("plan", "--live", "-", "-o", "json", input=edit, **options)


def names(answer, verb):
    return [each["pod"].removeprefix("default/") for each in answer[verb]]


def test_applying_the_edit_does_what_the_plan_said(cluster):
    cluster.node(cpu=6)
    cluster.serve()
    cluster.quota("a", 2, 6)
    cluster.quota("b", 4, 6)
    for rank in range(4):
        cluster.pod(f"b-{rank}", "b", priority=rank + 1)
    cluster.wait_running("b", 4)
    for rank in range(5):
        cluster.pod(f"a-{rank}", "a", priority=5 - rank)
    cluster.wait_running("a", 2)
    cluster.wait_reason("a-4", "OverShare")
    edit = as_file(
        [objects.quota("b", 2, 6), objects.quota("a", 4, 6)], [objects.pod("extra", "b")]
    )
    before = cluster.states(), [cluster.get_quota(name)["spec"] for name in "ab"]

    answer = json.loads(plan(cluster, edit).stdout)

    assert (cluster.states(), [cluster.get_quota(name)["spec"] for name in "ab"]) == before
    assert (names(answer, "start"), names(answer, "go")) == (["a-2", "a-3"], ["b-0", "b-1"])
    assert names(answer, "wait") == ["extra"]
    moves = [(m["quota"], m["before"]["runtime"], m["after"]["runtime"]) for m in answer["moved"]]
    assert moves == [("a", 2000, 4000), ("b", 4000, 2000)]

    cluster.kubectl("apply", "-f", "-", input=edit)

    expected = {name: state for name, state in before[0].items() if name not in names(answer, "go")}
    expected |= dict.fromkeys(names(answer, "start"), "Running") | {"extra": "Gated"}
    wait_for(cluster.states, expected)
    assert sorted(cluster.evictions()) == names(answer, "go")
    for name, figures in answer["quotas"].items():
        runtime = {"cpu": str(figures["runtime"]["cpu"] // 1000)}
        wait_for(lambda name=name: cluster.amounts(name, "runtime"), runtime)


def test_an_edit_keeps_what_apply_keeps_and_is_refused_as_the_cluster_refuses_it(cluster):
    cluster.node(cpu=6)
    cluster.serve()
    cluster.quota("org", 4, 6, is_parent=True)
    cluster.quota("a", 2, 6, parent="org")
    edit = as_file([objects.quota("a", 5, 6)])
    planned = plan(cluster, edit, check=False)
    (problem,) = json.loads(planned.stdout)["problems"]
    assert (planned.returncode, problem["rule"]) == (1, "siblings-min-above-parent")
    assert problem["rule"] in cluster.kubectl("apply", "-f", "-", input=edit, check=False).stderr
    deleted = cluster.quotagate("plan", "--delete", "a").stdout
    assert "2 -> none" in deleted
