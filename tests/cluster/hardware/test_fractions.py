"""Parts of cards. The real scheduler binds the pods, and allocates the claims."""

import itertools
import json

from quotagate.kube import resources as kinds
from tests.support.cluster.sharing import served_with
from tests.support.cluster.tenant import TEAM, refusal, tenant_of
from tests.support.cluster.usage import OFTEN
from tests.support.cluster.waiting import wait_for
from tests.support.manifests import cards
from tests.support.manifests.cards import A100, GPU, HAMI_HALF, KAI_HALF, KOORDINATOR_HALF, MIG_HALF
from tests.support.manifests.claimed import from_template, option, template

served, cluster = served_with(*OFTEN)

_RESOURCES = {each.kind: each for each in kinds.RELATED}


def wait_used(cluster, quota, amount):
    wait_for(lambda: cluster.used(quota).get(GPU), amount)


def test_two_of_four_halves_run_under_a_max_of_one_whichever_way_they_ask(cluster):
    cluster.node(resources={MIG_HALF: 8}, labels=A100)
    cluster.node(resources=dict.fromkeys(KOORDINATOR_HALF, 400))
    # HAMi's extender tells the scheduler to pass over these. Here the node reports them instead.
    hami = cluster.node(gpu=20, resources={"nvidia.com/gpumem": 163840, "nvidia.com/gpucores": 200})
    cluster.patch(
        kinds.NODES, hami, {"metadata": {"annotations": cards.hami_register(81920, 81920)}}
    )
    ways = {"mig": {MIG_HALF: 1}, "hami": HAMI_HALF, "koordinator": KOORDINATOR_HALF}
    for team, half in ways.items():
        cluster.quota(team, {GPU: 1}, {GPU: 1})
        cluster.pods(team, 4, team, resources=half)
    for team in ways:
        running = cluster.wait_running(team, 2)
        for name in cluster.wait_gated(team, 2):
            cluster.wait_reason(name, "AtMax", saying=f"0.5 {GPU}")
        wait_used(cluster, team, "1")
    for name in (*cluster.gated("koordinator"), running[0]):
        cluster.delete_pod(name)
    wait_used(cluster, "koordinator", "500m")
    tree = json.loads(cluster.quotagate("tree", "-o", "json").stdout)["quotas"]
    assert (tree["mig"]["used"][GPU], tree["koordinator"]["used"][GPU]) == (1, 0.5)

    def billed():
        rows = json.loads(cluster.quotagate("usage", "-o", "json").stdout)["usage"]
        return {row["quota"] for row in rows if row["resource"] == GPU and row["hours"]}

    wait_for(lambda: billed() >= set(ways))


def test_two_of_kais_halves_are_released_and_a_tenant_cannot_shrink_them_afterwards(cluster):
    """KAI does not run here, so nothing binds them."""
    cluster.node(gpu=4)
    cluster.quota(TEAM, {GPU: 1}, {GPU: 1}, namespace=TEAM)
    with tenant_of(cluster) as tenant:
        for number in range(4):
            tenant.pod(f"kai-{number}", annotations=KAI_HALF, spec={"schedulerName": "kai"})
        for name in cluster.wait_gated("kai", 2):
            cluster.wait_reason(name, "AtMax")
        wait_used(cluster, TEAM, "1")
        # The guards reach a namespace a moment after its quota does.
        shares = (f"0.{number:04}" for number in itertools.count(1))

        def shrink():
            tenant.patch("kai-0", {"metadata": {"annotations": {"gpu-fraction": next(shares)}}})

        assert "gpu-fraction" in wait_for(lambda: refusal(shrink))


def claiming(cluster, name, count, quota, **asked):
    wanted = template(name, option(**{"of": cards.NVIDIA, **asked}))
    cluster.create(_RESOURCES[wanted["kind"]], wanted)
    return cluster.pods(name, count, quota, spec=from_template(name), at_once=1)


def store(cluster, *manifests):
    for each in manifests:
        cluster.create(_RESOURCES[each["kind"]], each)


def cards_of(cluster):
    """By pod: the number of the card that the scheduler gave it."""
    return {
        each["metadata"]["ownerReferences"][0]["name"]: result["device"].split("-")[1]
        for each in cluster.list(kinds.RESOURCE_CLAIMS)
        for result in each.get("status", {})
        .get("allocation", {})
        .get("devices", {})
        .get("results", ())
    }


def test_eight_claims_share_two_gpus_and_an_owner_takes_one_cards_back(cluster):
    cluster.needs_kubernetes(34)
    # On one node, the scheduler of 1.34 does not go on to the second GPU (kubernetes#133705).
    shared = (cards.nvidia_slice(cluster.node(), [cards.shareable(f"gpu-{n}")]) for n in "01")
    store(cluster, cards.nvidia_class("gpu", GPU), *shared)
    cluster.quota("a", {GPU: 1})
    cluster.quota("b", {GPU: 0})
    claiming(cluster, "quarter", 8, "b", capacity={"requests": {"memory": "20Gi"}})
    cluster.wait_running("quarter", 8)
    wait_used(cluster, "b", "2")
    before = cards_of(cluster)

    (owner,) = claiming(cluster, "whole", 1, "a")
    cluster.wait_running("whole")
    evicted = cluster.evictions()
    assert [before[name] for name in evicted] == [cards_of(cluster)[owner]] * 4
    wait_used(cluster, "b", "1")


def test_a_borrower_holds_slices_of_both_cards_and_loses_those_of_one(cluster):
    cluster.needs_kubernetes(34)
    classes = cards.nvidia_class("gpu", GPU), cards.nvidia_class("mig")
    store(cluster, *classes, cards.partitioned(cluster.node(), 2))
    cluster.quota("a", {GPU: 1})
    cluster.quota("b", {GPU: 0})
    claiming(cluster, "half", 4, "b", of="mig.nvidia.com")
    cluster.wait_running("half", 4)
    before = cards_of(cluster)
    for card in "01":
        cluster.delete_pod(next(name for name in before if before[name] == card))
    wait_used(cluster, "b", "1")

    (owner,) = claiming(cluster, "whole", 1, "a")
    cluster.wait_running("whole")
    assert [before[name] for name in cluster.evictions()] == [cards_of(cluster)[owner]]
