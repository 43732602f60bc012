"""A quota holds whichever name it uses for a device class."""

import json
import shlex

import pytest

from quotagate.api.devices.naming import NAMES_ANNOTATION
from quotagate.state.files.edits import merged
from tests.support.commands import broken_rules, plan, run
from tests.support.manifests.claimed import (
    DEVICES,
    device_class,
    from_template,
    resource_slice,
    template,
)
from tests.support.manifests.written import node, pod, quota

GPU = "nvidia.com/gpu"
HARDWARE = [node("n", 64), resource_slice("n", 4), *(template("t", 1, namespace=n) for n in "ab")]


def once_named(*names, now=None):
    made = device_class(extended=now)
    made["metadata"]["annotations"] = {NAMES_ANNOTATION: json.dumps(names)}
    return made


def claiming(count, namespace="a", **fields):
    return [pod(f"p{n}", namespace, **from_template("t"), **fields) for n in range(count)]


def started(*given):
    return len(plan([*HARDWARE, *given])["start"])


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        (DEVICES, [device_class()]),
        (DEVICES, [device_class(extended=GPU)]),
        (DEVICES, [once_named(GPU)]),
        (DEVICES, [once_named()]),
        (GPU, [device_class(extended=GPU)]),
        (GPU, [once_named(GPU)]),
        (GPU, [once_named(GPU, now="example.com/gpu")]),
        (GPU, [device_class(extended=GPU), device_class()]),
    ],
)
def test_the_max_holds(name, classes):
    assert started(*classes, quota("a", {}, {name: 1}), *claiming(3)) == 1


def test_a_pod_that_asks_by_the_short_name_is_charged_to_the_long_one():
    pods = [pod(f"p{n}", requests={GPU: 1}) for n in range(3)]
    assert started(device_class(extended=GPU), quota("a", {}, {DEVICES: 2}), *pods) == 2


def test_both_names_in_one_quota_give_the_lower_max_and_one_charge():
    given = [device_class(extended=GPU), quota("a", {}, {DEVICES: 2, GPU: 3}), *claiming(4)]
    found = plan([*HARDWARE, *given])
    assert (len(found["start"]), found["quotas"]["a"]["request"]) == (2, {GPU: 4})


def test_quotas_with_different_names_share_one_capacity_and_reclaim_from_each_other():
    quotas = [quota("a", {DEVICES: 3}, {DEVICES: 4}), quota("b", {GPU: 1}, {GPU: 4})]
    pods = [*claiming(3), *claiming(4, "b", node="n")]
    found = plan([*HARDWARE, device_class(extended=GPU), *quotas, *pods])
    assert [found["quotas"][name]["runtime"] for name in "ab"] == [{GPU: 3}, {GPU: 1}]
    assert (len(found["start"]), len(found["go"])) == (3, 3)


def test_a_parent_and_its_child_may_use_different_names():
    tree = [
        quota("top", {GPU: 2}, {GPU: 2}, is_parent="true"),
        quota("a", {DEVICES: 1}, {DEVICES: 4}, parent="top"),
        device_class(extended=GPU),
    ]
    assert broken_rules(tree) == []
    assert started(*tree, *claiming(4)) == 2


def test_a_declared_capacity_may_use_the_long_name():
    given = [*HARDWARE, device_class(extended=GPU), quota("a", {}, {GPU: 4}), *claiming(4)]
    assert len(plan(given, "--capacity", f"{DEVICES}=2")["start"]) == 2


def test_a_policy_may_use_the_long_name():
    policy = {
        "apiVersion": "quotagate.io/v1alpha1",
        "kind": "QuotaPolicy",
        "metadata": {"name": "a", "namespace": "a"},
        "spec": {"members": {"by": "namespace", "max": {DEVICES: 1}}},
    }
    given = [device_class(extended=GPU), quota("a", {}, {GPU: 4}), policy]
    assert started(*given, *claiming(3)) == 1


def test_the_patch_of_explain_uses_the_name_that_the_quota_has():
    stored = quota("a", {}, {DEVICES: 0})
    rest = [device_class(extended=GPU), *claiming(1)]
    result = run("explain", "a/p0", "-f", "-", "-o", "json", given=[*HARDWARE, stored, *rest])
    [command] = json.loads(result.stdout)["changes"][0]["commands"]
    assert started(merged(stored, json.loads(shlex.split(command)[-1])), *rest) == 1


def test_a_malformed_annotation_is_named_and_the_field_still_counts():
    broken = device_class(extended=GPU)
    broken["metadata"]["annotations"] = {NAMES_ANNOTATION: GPU}
    given = [broken, quota("a", {}, {DEVICES: 1}), *claiming(2)]
    assert started(*given) == 1
    assert f"annotation {NAMES_ANNOTATION}" in run("plan", "-", given=given).stderr
