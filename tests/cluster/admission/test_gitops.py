"""A tree that is kept in files, and applied, moved, renamed and pruned under running pods."""

import json

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster import objects
from tests.support.cluster.objects import Q
from tests.support.cluster.waiting import wait_for

PROBLEM = "quotagate.io/problem"
WEIGHT = Q + "shared-weight"


def quota(name, min, max, parent=None, **options):
    if not options.get("is_parent"):
        options.setdefault("namespaces", [name])
    body = objects.quota(name, min, max, parent=parent, namespace="quotas", **options)
    return {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1", "kind": "ElasticQuota"} | body


def department(name, min, max=12, parent="org"):
    return quota(name, min, max, parent, is_parent=True)


# In the order of their file names, which is not that of the tree.
TREE = [
    quota("a", 4, 12, "research"),
    quota("b", 4, 4, "research"),
    quota("c", 0, 12, "product"),
    department("org", 12, parent=None),
    department("product", 4),
    department("research", 8),
    quota("serving", 4, 6, "product"),
]


def send(cluster, quotas, *command, check=True):
    listed = {"apiVersion": "v1", "kind": "List", "items": quotas}
    command = command or ("apply", "--server-side")
    return cluster.kubectl(*command, "-f", "-", input=listed, check=check)


def start(cluster, *flags):
    cluster.node(cpu=12)
    cluster.namespace("quotas")
    return cluster.serve(*flags)


def annotation(cluster, name, key):
    return cluster.get_quota(name)["metadata"].get("annotations", {}).get(key)


def problems(cluster):
    found = (each["metadata"] for each in cluster.list(kinds.ELASTIC_QUOTAS))
    said = {each["name"]: each.get("annotations", {}).get(PROBLEM) for each in found}
    return {name: text.partition(":")[0] for name, text in said.items() if text}


def wait_used(cluster, **wanted):
    wait_for(lambda: {name: int(cluster.used(name).get("cpu", -1)) for name in wanted}, wanted)


def test_a_tree_is_applied_moved_renamed_and_pruned_in_any_order(cluster):
    start(cluster, "--quota-rules", "warn")
    dry = send(cluster, TREE, "apply", "--server-side", "--dry-run=server")
    assert "parent-missing: quota a" in dry.stderr
    send(cluster, TREE[:3])
    wait_for(lambda: problems(cluster), dict.fromkeys("abc", "parent-missing"))
    wait_for(lambda: cluster.events("a", "BreaksRule"))
    assert "its parent research does not exist" in cluster.kubectl("get", "eq", "-A").stdout
    cluster.pods("b", 6, namespace="b")
    cluster.wait_running("b", 4)
    send(cluster, TREE[3:])
    wait_for(lambda: problems(cluster), {})
    cluster.pods("serving", 4, namespace="serving")
    cluster.wait_running("serving", 4)
    cluster.pods("a", 6, namespace="a")
    wait_used(cluster, a=4, b=4, serving=4, org=12)
    running = cluster.wait_running("", 12)

    # Half moved, product's mins are scaled down, and would put somebody above its share.
    send(cluster, [quota("b", 4, 4, "product")])
    wait_for(lambda: problems(cluster), {"product": "children-min-above-own"})
    wait_used(cluster, research=4, product=8)
    send(cluster, [department("product", 8), department("research", 4)])
    wait_for(lambda: problems(cluster), {})

    # A rename that creates first, and one that prunes first.
    send(cluster, [quota("b2", 4, 4, "product", namespaces=["b"])])
    cluster.delete(kinds.ELASTIC_QUOTAS, "b", "quotas")
    wait_used(cluster, b2=4, org=12)
    cluster.delete(kinds.ELASTIC_QUOTAS, "b2", "quotas")
    cluster.pod("b-late", namespace="b")
    cluster.wait_reason("b-late", "AtMax")
    send(cluster, [quota("b3", 4, 4, "product", namespaces=["b"])])
    wait_used(cluster, b3=4, org=12)

    # The pods of a department that is pruned before its teams still count toward org's max.
    cluster.node(cpu=12)
    cluster.delete(kinds.ELASTIC_QUOTAS, "product", "quotas")
    wait_for(lambda: problems(cluster), dict.fromkeys(("b3", "c", "serving"), "parent-missing"))
    cluster.pod("c-late", namespace="c")
    cluster.wait_reason("c-late", saying="org")
    assert (cluster.running(), len(cluster.gated()), cluster.evictions()) == (running, 6, [])

    both = send(cluster, [quota("bad", 5, 4, "nobody")], check=False)
    assert (both.returncode, "min-above-max" in both.stderr) == (1, True)


def test_a_team_that_comes_before_its_pool_joins_the_pool(cluster):
    start(cluster, "--quota-rules", "warn")
    pools = [quota(n, 4, 4, is_parent=True, labels={Q + "tree-id": n}) for n in ("one", "two")]
    for pool, batch in (("one", pools), ("two", [])):
        send(cluster, [quota("team", 1, 4, pool), *batch])
        wait_for(lambda: cluster.get_quota("team")["metadata"]["labels"].get(Q + "tree-id"), pool)
        wait_for(lambda: problems(cluster), {})


def test_by_default_a_refusal_that_order_caused_names_the_setting(cluster):
    start(cluster)
    assert "--quota-rules warn" in send(cluster, TREE[:1], check=False).stderr
    with pytest.raises(ApiError, match="min-above-max") as refusal:
        cluster.quota("bad", 5, 4, parent="nobody")
    assert "--quota-rules" not in refusal.value.message

    team = quota("team", 1, 4, "pool")
    send(cluster, [quota("pool", 4, 4, is_parent=True, labels={Q + "tree-id": "t"}), team])
    cluster.kubectl_replace(team)
    assert cluster.get_quota("team")["metadata"]["labels"][Q + "tree-id"] == "t"

    def row(name):
        lines = cluster.kubectl("get", "eq", "-A").stdout.splitlines()
        return next(line.split()[2:-1] for line in lines if name in line.split())

    wait_for(lambda: row("team"), ["cpu=1", "cpu=4", "cpu=0", "cpu=0"])
    wait_for(lambda: row("koordinator-default-quota")[:3], ["-", "no", "limit"])


def test_the_same_files_give_the_same_shares_whatever_came_before(cluster):
    start(cluster)

    def weight(name):
        return json.loads(annotation(cluster, name, WEIGHT))["cpu"]

    send(cluster, [quota("a", 4, 12), quota("b", 4, 4)])
    send(cluster, [quota("a", 0, 12), quota("b", 0, 12)])
    for team in "ab":
        cluster.deployment(team, replicas=12, namespace=team)
    wait_for(lambda: [cluster.amounts(team, "runtime") for team in "ab"], [{"cpu": "6"}] * 2)

    for name, command in (("server", ("apply", "--server-side")), ("client", ("apply",))):
        for max, stated, expected in ((4, None, "4"), (4, 4, "4"), (8, 4, "4"), (9, None, "9")):
            send(cluster, [quota(name, 0, max, weight=stated)], *command)
            assert weight(name) == expected, (name, max, stated)


def test_a_weight_that_the_first_release_filled_in_moves_only_with_max(cluster):
    cluster.namespace("quotas")
    weights = {"same": "4", "stale": "2", "stated": "4"}
    for name, weight in weights.items():
        stored = cluster.quota(name, 0, 4, weight=weight, namespace="quotas")
        if name != "stated":
            # What a webhook adds belongs to no manager.
            [entry] = stored["metadata"]["managedFields"]
            del entry["fieldsV1"]["f:metadata"]["f:annotations"]
            patch = {"metadata": {"managedFields": [entry]}}
            cluster.patch(kinds.ELASTIC_QUOTAS, name, patch, "quotas")
    cluster.serve()
    wait_for(lambda: problems(cluster), {"stale": "weight-stale"})

    def found():
        return {name: json.loads(annotation(cluster, name, WEIGHT))["cpu"] for name in weights}

    for name in weights:
        cluster.edit_quota(name, min=1)
    assert found() == weights
    for name in weights:
        cluster.edit_quota(name, max=8)
    assert found() == {"same": "8", "stale": "8", "stated": "4"}
    wait_for(lambda: problems(cluster), {})
