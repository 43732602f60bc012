"""Devices claimed through DRA, with the real claim controller and scheduler."""

import json

import pytest

from quotagate.api.devices.naming import NAMES_ANNOTATION
from quotagate.kube import resources as kinds
from quotagate.sandbox.devices import DRIVER
from quotagate.usage.daily import Sheet, Split, day_of
from tests.support.cluster.policies import set_policy, today
from tests.support.cluster.usage import OFTEN, start_recording
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.claimed import (
    DEVICES,
    attribute,
    claim,
    device_class,
    from_template,
    option,
    resource_slice,
    template,
    using_claim,
)

GPU = "nvidia.com/gpu"
_RESOURCES = {each.kind: each for each in kinds.RELATED}


@pytest.fixture(autouse=True)
def _needs_dra(cluster):
    cluster.needs_kubernetes(34)


def store(cluster, *manifests):
    for each in manifests:
        cluster.create(_RESOURCES[each["kind"]], each)


def wait_used(cluster, quota, count, resource=DEVICES):
    wait_for(lambda: cluster.used(quota).get(resource, "0"), str(count))


def test_claimed_devices_are_limited_lent_and_reclaimed(cluster):
    node = cluster.node()
    serve = cluster.serve()
    store(
        cluster, device_class(), resource_slice(node, 8), template("eight", 8), template("two", 2)
    )
    cluster.quota("a", {DEVICES: 1}, {DEVICES: 1})
    cluster.quota("b", {DEVICES: 0}, {DEVICES: 8})
    cluster.pod("greedy", "a", spec=from_template("eight"))
    cluster.wait_reason("greedy", saying=DEVICES)
    cluster.pods("b", 5, "b", spec=from_template("two"))
    cluster.wait_running("b", 4)
    wait_used(cluster, "b", 8)
    assert cluster.gated("greedy") == ["greedy"]

    serve.restart()
    cluster.delete_pod("greedy")
    cluster.edit_quota("a", min={DEVICES: 4}, max={DEVICES: 4})
    cluster.pod("owner", "a", spec=from_template("two"))
    cluster.wait_running("owner")
    assert len(cluster.evictions()) == 1
    wait_used(cluster, "b", 6)
    tree = json.loads(cluster.quotagate("tree", "-o", "json").stdout)
    assert tree["quotas"]["b"]["used"] == {DEVICES: 6}


def test_a_class_serves_an_extended_resource_that_no_node_lists(cluster):
    node = cluster.node()
    store(cluster, device_class(extended=GPU), resource_slice(node, 8), template("two", 2))
    cluster.serve()
    cluster.quota("a", {"gpu": 3}, {"gpu": 3})
    cluster.pod("plain", "a", gpu=1)
    cluster.pod("claiming", "a", spec=from_template("two"))
    cluster.wait_running("", 2)
    wait_used(cluster, "a", 3, GPU)
    cluster.pod(
        "by-class", "a", resources={"deviceclass.resource.kubernetes.io/gpu.example.com": 1}
    )
    cluster.wait_reason("by-class", "AtMax")


def test_quotas_hold_by_either_name_as_a_class_gains_and_loses_its_short_one(cluster):
    def set_short_name(name):
        cluster.patch(kinds.DEVICE_CLASSES, DRIVER, {"spec": {"extendedResourceName": name}})

    def claiming(name, quota):
        cluster.pod(name, quota, spec=from_template("two"))

    store(cluster, device_class(), resource_slice(cluster.node(), 6), template("two", 2))
    serve = cluster.serve()
    cluster.quota("long", {DEVICES: 4}, {DEVICES: 4})
    cluster.pods("long", 3, "long", spec=from_template("two"))
    cluster.wait_running("long", 2)

    what_if = cluster.quotagate(
        "plan", "--live", "-", "-o", "json", input=device_class(extended=GPU)
    )
    planned = json.loads(what_if.stdout)
    assert (planned["quotas"]["long"]["used"], planned["start"]) == ({GPU: 4}, [])
    set_short_name(GPU)
    wait_used(cluster, "long", 4, GPU)
    cluster.pod("plain", "long", gpu=1)
    cluster.wait_reason("plain", "AtMax")
    cluster.quota("short", {GPU: 2}, {GPU: 2})
    claiming("short-1", "short")
    cluster.wait_running("short-1")
    stored = lambda: cluster.get(kinds.DEVICE_CLASSES, DRIVER)["metadata"]  # noqa: E731
    wait_for(lambda: stored().get("annotations", {}).get(NAMES_ANNOTATION), f'["{GPU}"]')

    set_short_name(None)
    serve.restart()
    claiming("short-2", "short")
    cluster.wait_reason("short-2", "AtMax")
    tree = json.loads(cluster.quotagate("tree", "-o", "json").stdout)["quotas"]
    assert (tree["long"]["used"], tree["short"]["used"]) == ({GPU: 4}, {GPU: 2})
    assert (len(cluster.gated("long")), cluster.evictions()) == (1, [])


def test_a_min_under_the_long_name_is_reclaimed_from_pods_that_use_the_short_one(cluster):
    store(cluster, device_class(), resource_slice(cluster.node(), 8), template("two", 2))
    cluster.serve("--capacity", f"{DEVICES}=4")
    cluster.patch(kinds.DEVICE_CLASSES, DRIVER, {"spec": {"extendedResourceName": GPU}})
    cluster.quota("owner", {DEVICES: 2}, {DEVICES: 2})
    cluster.quota("borrower", {GPU: 0}, {GPU: 8})
    cluster.pods("borrower", 2, "borrower", gpu=2)
    cluster.wait_running("borrower", 2)
    cluster.pod("owner", "owner", spec=from_template("two"))
    cluster.wait_running("owner")
    assert len(cluster.evictions()) == 1


def test_hours_recorded_under_the_long_name_still_count_toward_a_budget(cluster):
    store(cluster, device_class(extended=GPU), resource_slice(cluster.node(), 4))
    cluster.quota("a", {DEVICES: 0}, {DEVICES: 4})
    now = today()
    sheets = {day_of(now): Sheet({("a",): {DEVICES: Split(0, 3600 * 10)}})}
    cluster.api.run(start_recording(cluster, now).save(now, sheets, None, keep_days=400))
    cluster.serve(*OFTEN)
    set_policy(cluster, "a", budget={"period": "month", "hours": {DEVICES: 10}})
    wait_for(lambda: cluster.events("a", "BudgetSpent"))


def test_selectors_steer_a_reclaim_and_a_worst_case_shrinks_once_allocated(cluster):
    old, new = cluster.nodes(2)
    store(cluster, device_class(), template("four", 4))
    store(cluster, resource_slice(old, 4, model="A100"), resource_slice(new, 4, model="H100"))
    h100 = f'{attribute("model")} == "H100"'
    store(cluster, template("h100", option(1, h100)), template("either", option(4, h100), 1))
    cluster.serve()
    cluster.quota("a", {DEVICES: 5}, {DEVICES: 5})
    cluster.quota("b", {DEVICES: 0}, {DEVICES: 8})
    cluster.pod("borrower", "b", on=new, spec=from_template("four"))
    cluster.wait_running("borrower")
    cluster.pod("picky", "a", spec=from_template("h100"))
    cluster.wait_running("picky")
    assert (cluster.node_of("picky"), cluster.evictions()) == (new, ["borrower"])

    cluster.pod("either", "a", spec=from_template("either"))
    cluster.wait_running("either")
    wait_used(cluster, "a", 2)
    cluster.pod("worst", "a", spec=from_template("either"))
    cluster.wait_reason("worst", "AtMax")
    [event] = wait_for(lambda: cluster.events("worst", "ClaimsEstimated"))
    assert f"worst case until then: {DEVICES}=4" in event["message"]


def test_a_missing_or_replaced_claim_cannot_get_round_the_max(cluster):
    store(cluster, device_class(), resource_slice(cluster.node(), 8))
    cluster.serve("--no-check-nodes")
    cluster.quota("a", {DEVICES: 1}, {DEVICES: 1})
    cluster.pod("early", "a", spec=from_template("late"))
    cluster.wait_reason("early", saying="ResourceClaimTemplate late does not exist")
    store(cluster, template("late", 8))
    cluster.wait_reason("early", saying=DEVICES)
    cluster.delete_pod("early")

    store(cluster, claim("swapped", 1))
    cluster.pod("sly", "a", on="no-such-node", spec=using_claim("swapped"))
    cluster.wait_state("Pending", "sly")
    cluster.delete(kinds.RESOURCE_CLAIMS, "swapped")
    store(cluster, claim("swapped", 8))
    cluster.wait_gone("sly")
    wait_for(lambda: cluster.events("sly", "ClaimReplaced"))


def test_a_claim_swapped_during_an_outage_is_taken_back_whatever_shields_its_pod(cluster):
    store(cluster, device_class(), resource_slice(cluster.node(), 8), claim("swapped", 1))
    serve = cluster.serve("--no-check-nodes")
    cluster.quota("a", {DEVICES: 1}, {DEVICES: 1})
    month = {"grace": 30 * 86400, "labels": {"app": "sly"}}
    cluster.pod("sly", "a", on="later", spec=using_claim("swapped"), **month)
    cluster.wait_state("Pending", "sly")
    serve.stop()
    cluster.delete(kinds.RESOURCE_CLAIMS, "swapped")
    store(cluster, claim("swapped", 8), resource_slice(cluster.node("later"), 8))
    cluster.wait_running("sly")
    cluster.budget("never", {"app": "sly"}, minAvailable=1, allows=0)
    serve.restart()
    cluster.wait_gone("sly")
    wait_for(lambda: cluster.events("sly", "ClaimReplaced"))


def test_a_shared_claim_is_charged_once_and_reclaimed_with_all_its_pods(cluster):
    store(cluster, device_class(), resource_slice(cluster.node(), 4), claim("pool", 4))
    store(cluster, template("one", 1))
    cluster.serve()
    cluster.quota("a", {DEVICES: 4}, {DEVICES: 4})
    cluster.quota("b", {DEVICES: 0}, {DEVICES: 4})
    cluster.pods("user", 3, "b", at_once=1, spec=using_claim("pool"))
    cluster.wait_running("user", 3)
    wait_used(cluster, "b", 4)
    cluster.delete_pod("user-0")
    cluster.wait_gone("user-0")
    cluster.pod("extra", "b", spec=from_template("one"))
    cluster.wait_reason("extra", "AtMax")
    cluster.delete_pod("extra")
    cluster.pod("owner", "a", spec=from_template("one"))
    cluster.wait_running("owner")
    assert sorted(cluster.evictions()) == ["user-1", "user-2"]
    wait_used(cluster, "b", 0)
