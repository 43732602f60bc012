"""Every view of one cluster gives the same order, reasons and figures."""

import asyncio
import json
import time
from functools import cache

import pytest

from quotagate.api.objects import PodObject, typed
from quotagate.common.steps import at_once
from quotagate.kube.resources import CONFIG_MAPS, PODS
from quotagate.service.dashboard.scope import Scope
from quotagate.service.dashboard.tree import TreePages
from quotagate.service.dashboard.waiting import waiting
from quotagate.state.lists.listing import Listing, fill
from quotagate.status.cluster import status_of_listing
from quotagate.status.loans import loans_of
from quotagate.status.quotas import status_of
from quotagate.status.tenant import OwnQuota, TenantReport, places_by_namespace
from tests.support.commands import plan, run
from tests.support.seeded_cluster import GPU, PARENTS, SeededCluster
from tests.support.states import empty_state

SEEDS = range(12)
FIGURES = ("min", "max", "request", "used", "runtime", "borrows", "lends")
seeded = pytest.mark.parametrize("seed", SEEDS)


def ask(cluster, *command):
    result = run(*command, "-f", "-", "-o", "json", given=cluster.manifests)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def key_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


@cache
def at_rest(seed):
    """Without the pods that could start, as a cluster is once `serve` has done its work."""
    cluster = SeededCluster(seed)
    while started := {each["pod"] for each in plan(cluster.manifests)["start"]}:
        cluster.waiting = [pod for pod in cluster.waiting if key_of(pod) not in started]
    return cluster


def as_stored(manifest):
    filled_in = {"uid": manifest["metadata"]["name"], "creationTimestamp": "2026-01-01T00:00:00Z"}
    return manifest | {"metadata": filled_in | manifest["metadata"]}


def leaders_state(cluster):
    """Filled as from an API server, where the commands have read files."""
    state, listed = empty_state(), {}
    for store in state.stores:
        own = [each for each in cluster.manifests if each["kind"] == store.resource.kind]
        listed[store.resource] = [typed(as_stored(each), store.stored_as) for each in own]
    fill(state, Listing(listed, time.time()))
    assert not any(list(state.engine.decide(state.now())))
    return state


def test_the_seeds_cover_loans_between_departments_and_several_reasons():
    trees = [ask(at_rest(seed), "tree") for seed in SEEDS]
    reasons = {each["reason"] for tree in trees for each in tree["waiting"]}
    assert reasons >= {"OverShare", "AtMax", "NeverFits", "GangIncomplete"}
    departments = [tree["quotas"][name] for tree in trees for name in ("north", "south")]
    for side in ("lends", "borrows"):
        assert sum(each[side][GPU] > 0 for each in departments) > 2


@seeded
def test_tree_lists_the_pods_of_the_queue_in_its_order_and_for_its_reasons(seed):
    cluster = SeededCluster(seed)
    pods = iter(ask(cluster, "tree")["waiting"])
    for entry in ask(cluster, "queue")["queue"]:
        first, *_ = (next(pods) for _ in range(entry["pods"]))
        assert entry["name"].replace("gang", "waits") in first["pod"]
        assert all(first[field] == entry[field] for field in ("quota", "reason", "message"))
    assert list(pods) == []


@seeded
def test_explain_gives_the_place_and_reason_of_queue_and_the_figures_of_tree(seed):
    cluster = at_rest(seed)
    quotas = ask(cluster, "tree")["quotas"]
    for entry in ask(cluster, "queue")["queue"][::2]:
        subject = f"{entry['kind'].lower()}/{entry['name']}"
        answer = ask(cluster, "explain", subject, "-n", entry["namespace"])
        assert all(answer[f] == entry[f] for f in ("quota", "place", "reason", "message"))
        assert answer["figures"] == {f: quotas[entry["quota"]][f] for f in answer["figures"]}


@seeded
def test_plan_gives_the_figures_and_reasons_of_tree(seed):
    cluster = at_rest(seed)
    tree, planned = ask(cluster, "tree"), plan(cluster.manifests)
    for name, figures in planned["quotas"].items():
        assert figures == {title: tree["quotas"][name][title] for title in figures}
    reasons = (
        {each["pod"]: each["reason"] for each in rows}
        for rows in (tree["waiting"], planned["wait"])
    )
    assert next(reasons) == next(reasons)


@seeded
def test_with_no_evictions_plan_starts_the_pods_that_tree_calls_queued(seed):
    cluster, flag = SeededCluster(seed), "--reclaim=off"
    queued = {w["pod"] for w in ask(cluster, "tree", flag)["waiting"] if w["reason"] == "Queued"}
    assert {each["pod"] for each in plan(cluster.manifests, flag)["start"]} == queued


@seeded
def test_the_dashboard_has_the_rows_of_queue(seed):
    cluster = at_rest(seed)
    rows = asyncio.run(waiting(leaders_state(cluster), Scope(), 0, "leader"))["rows"]
    shown = [row | {"pods": row["count"]} for row in rows]
    fields = ("quota", "place", "pods", "asks", "reason", "message", "starts_by")
    assert [[row[f] for f in fields] for row in shown] == [
        [entry[f] for f in fields] for entry in ask(cluster, "queue")["queue"]
    ]


@seeded
def test_the_dashboard_has_the_figures_of_tree(seed):
    cluster = at_rest(seed)
    pages = TreePages(leaders_state(cluster))
    for name, figures in ask(cluster, "tree")["quotas"].items():
        (shown,) = asyncio.run(pages.details(name))["resources"]
        assert [shown[title] for title in FIGURES] == [figures[title][GPU] for title in FIGURES]


def tenants_status(cluster, namespace):
    state, team = leaders_state(cluster), namespace[0]
    status = status_of(state, team, at_once(loans_of(state.engine)), {})
    places = at_once(places_by_namespace(state, team)).get(namespace, {})
    report = TenantReport([OwnQuota.of(status, state.engine.waiting_count(team), places)], team)
    own = [p for p in cluster.running + cluster.waiting if p["metadata"]["namespace"] == namespace]
    seen = {
        CONFIG_MAPS: [{"metadata": {"namespace": namespace}, "data": report.as_data()}],
        PODS: [typed(pod, PodObject) for pod in own],
    }
    return status_of_listing(empty_state(), Listing(seen, state.now()), is_whole=False)


@seeded
def test_a_tenants_copy_has_the_figures_of_tree_and_the_places_of_queue(seed):
    cluster = at_rest(seed)
    quotas, queue = ask(cluster, "tree")["quotas"], ask(cluster, "queue")["queue"]
    for namespace in (f"{team}-{number}" for team in PARENTS for number in (1, 2)):
        status = tenants_status(cluster, namespace)
        own = status.tree.quotas[namespace[0]]
        figures = own.columns([GPU]) | {"borrows": own.borrows, "lends": own.lends}
        for title in FIGURES:
            assert figures[title].get(GPU, 0) == quotas[namespace[0]][title][GPU], title
        assert [(entry.workload.name, entry.place) for entry in status.queue] == [
            (entry["name"], entry["place"]) for entry in queue if entry["namespace"] == namespace
        ]


@pytest.mark.parametrize("seed", range(60))
def test_loans_add_up_at_every_level(seed):
    cluster = SeededCluster(seed)
    quotas = ask(cluster, "tree")["quotas"]
    net = {name: each["borrows"][GPU] - each["lends"][GPU] for name, each in quotas.items()}
    for parent in (None, "north", "south"):
        below = sum(net[name] for name, each in quotas.items() if each["parent"] == parent)
        # These pods may have borrowed before the quota stopped lending.
        assert below >= net.get(parent, 0) if cluster.keeps_room else below == net.get(parent, 0)
    for each in quotas.values():
        assert each["lends"][GPU] <= max(each["min"][GPU] - each["used"][GPU], 0)
