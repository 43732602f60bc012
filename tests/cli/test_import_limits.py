"""An import limits what the original did, from the same namespaces, or says that it does not."""

import json

import pytest
import yaml

from quotagate.sandbox.devices import DRIVER
from tests.support.commands import plan, run
from tests.support.manifests.claimed import (
    DEVICES,
    device_class,
    from_template,
    resource_slice,
    template,
)
from tests.support.manifests.queues import ACK, imported, kai, kueue, volcano
from tests.support.manifests.written import Q, node, pod

GPU = "nvidia.com/gpu"
BY_NAMESPACE = {"name": "tag", "value": "namespace", "create": True}


def namespace(name, **annotations):
    """`namespace_quota` stands for yunikorn.apache.org/namespace.quota."""
    written = {
        "yunikorn.apache.org/" + key.replace("_", "."): v if isinstance(v, str) else json.dumps(v)
        for key, v in annotations.items()
    }
    metadata = {"name": name, "annotations": written}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def yunikorn(*queues, rules=(BY_NAMESPACE,), acl="*"):
    root = {"name": "root", "submitacl": acl, "queues": queues}
    return {"partitions": [{"name": "default", "placementrules": rules, "queues": [root]}]}


def started(given, *pods):
    quotas = list(yaml.safe_load_all(run("import", "-", given=given).stdout))
    found = plan([*quotas, node("n", {"cpu": 64, GPU: 8}), *pods], "--restrict-namespaces")
    return [each["pod"] for each in found["start"]]


@pytest.mark.parametrize("configuration", [[], [yunikorn()]])
def test_a_namespaces_annotations_become_its_quota(configuration):
    team = namespace("a", namespace_quota={"cpu": "2", GPU: "1"}, namespace_guaranteed={"cpu": "1"})
    given = [*configuration, team, namespace("plain")]
    quotas = imported(given).quotas
    assert list(quotas) == ["a"]
    assert (quotas["a"].min, quotas["a"].max) == ({"cpu": 1000}, {"cpu": 2000, GPU: 1})
    assert started(given, *(pod(f"p{n}") for n in range(3))) == ["a/p0", "a/p1"]


def test_the_older_annotations_count_only_without_the_newer():
    old = {"namespace_max_cpu": "4", "namespace_max_memory": "1Gi"}
    both = namespace("b", namespace_quota={"cpu": "1"}, namespace_maxApps="3", **old)
    quotas, _, _, notes = imported([namespace("a", **old), both])
    assert (quotas["a"].max, quotas["b"].max["cpu"]) == ({"cpu": 4000, "memory": 2**30}, 1000)
    assert "namespace.maxApps has no equivalent" in notes


def test_a_created_queue_has_its_parents_limit_and_child_template():
    lab = {"name": "lab", "parent": True, "resources": {"max": {"vcore": 9}}}
    shop = {"name": "shop", "parent": True, "childtemplate": {"resources": {"max": {"vcore": 3}}}}
    rule = BY_NAMESPACE | {"parent": {"name": "tag", "value": "namespace.parentqueue"}}
    quotas = imported(
        [
            yunikorn(lab, shop, rules=[rule]),
            namespace("a", parentqueue="root.lab"),
            namespace("b", parentqueue="shop"),
            namespace("c", parentqueue="shop", namespace_quota={"cpu": "5"}),
            namespace("kube-system", parentqueue="shop"),
        ]
    ).quotas
    leaves = {n: (q.parent, q.max["cpu"]) for n, q in quotas.items() if q.namespaces == (n,)}
    assert leaves == {"a": ("lab", 9000), "b": ("shop", 3000), "c": ("shop", 5000)}


def test_annotations_that_yunikorn_ignores_or_that_are_not_given_are_named():
    written = yunikorn({"name": "a", "resources": {"max": {"vcore": 9}}})
    quotas, _, _, notes = imported([written, namespace("a", namespace_quota={"cpu": "1"})])
    assert quotas["a"].max == {"cpu": 9000}
    assert "the annotations of the namespaces a are left out" in notes
    assert "yunikorn.apache.org/namespace.quota and" in imported([written]).notes
    result = run("import", "-", given=[namespace("a", namespace_quota="cpu=1")])
    assert result.exit_code == 2
    assert "Namespace a: annotation yunikorn.apache.org/namespace.quota" in result.stderr


def cluster_queue(name="cpu", amount=8, selector="{}"):
    flavor = f"{{name: f, resources: [{{name: {name}, nominalQuota: {amount}}}]}}"
    spec = f"{{namespaceSelector: {selector}, resourceGroups: [{{flavors: [{flavor}]}}]}}"
    return kueue("ClusterQueue", q=spec)


def local_queue(namespace, target="q", name="main"):
    text = kueue("LocalQueue", **{name: f"{{clusterQueue: {target}}}"})
    return text.replace(f"name: {name}", f"name: {name}, namespace: {namespace}")


def configuration(**resources):
    head = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    return "---\n" + yaml.dump(head | {"resources": resources})


@pytest.mark.parametrize("name", ["example.com/gpu", "whole-gpus"])
def test_a_mapped_name_limits_the_claims_of_its_class(name):
    mapped = configuration(deviceClassMappings=[{"name": name, "deviceClassNames": [DRIVER]}])
    given = mapped + cluster_queue(name, 1) + local_queue("a")
    assert imported(given).quotas["q"].max == {DEVICES: 1}
    devices = [device_class(), resource_slice("n", 4), template("t", 1, namespace="a")]
    pods = [pod(f"p{n}", **from_template("t")) for n in range(2)]
    assert started(given, *devices, *pods) == ["a/p0"]


def mapping(*classes, **more):
    return {"deviceClassMappings": [{"name": GPU, "deviceClassNames": list(classes), **more}]}


def transformation(*inputs, **more):
    outputs = {"example.com/credits": 3}
    return {"transformations": [{"input": each, "outputs": outputs, **more} for each in inputs]}


@pytest.mark.parametrize(
    ("resources", "name", "limited", "note"),
    [
        (mapping(DRIVER), GPU, {DEVICES: 8, GPU: 8}, "their sum is not limited"),
        (mapping(DRIVER, sources=[{}]), GPU, {GPU: 8}, f"claims of {DRIVER} are not limited"),
        (transformation(GPU), "example.com/credits", {GPU: 2}, f"credits are on {GPU}"),
        (transformation("cpu"), "example.com/credits", {"cpu": 2666}, "credits are on cpu"),
        (transformation(GPU, "cpu"), "example.com/credits", None, f"do not limit {GPU}, cpu"),
        (transformation("a.io/b", multiplyBy=GPU), "example.com/credits", None, "not limit a.io/b"),
        (None, "nvidia.com/total-gpumem", None, "define nvidia.com/total-gpumem, then"),
    ],
)
def test_names_of_kueues_configuration_are_converted_or_named(resources, name, limited, note):
    found = imported((configuration(**resources) if resources else "") + cluster_queue(name))
    assert found.quotas["q"].max == (limited or {name: 8})
    assert note in found.notes


QUEUE = {"name": "q", "resources": {"max": {"vcore": 8}}}
PROVIDED = [{"name": "provided"}]
EVERYBODY = ["a", "b", "default"]
IN_A = {"metadata": {"name": "q", "namespace": "a"}}


@pytest.mark.parametrize(
    ("given", "quota", "namespaces"),
    [
        (volcano(q="{capability: {cpu: 8}}"), "q", EVERYBODY),
        (kai(q="{resources: {cpu: {quota: 8000, limit: 8000}}}"), "q", EVERYBODY),
        ([yunikorn(QUEUE, rules=PROVIDED)], "q", EVERYBODY),
        ([yunikorn(QUEUE, rules=PROVIDED, acl="sue")], "q", []),
        ([yunikorn(QUEUE | {"name": "b"})], "b", ["b"]),
        (cluster_queue(), "q", EVERYBODY),
        (cluster_queue() + local_queue("a"), "q", ["a"]),
        (cluster_queue() + local_queue("b") + local_queue("b", "other", "second"), "q", ["b"]),
        (cluster_queue(selector="{matchLabels: {team: x}}"), "q", []),
        (ACK.replace("one", "a"), "root.a", ["a"]),
        (
            [{"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"cpu": 8}}} | IN_A],
            "a",
            ["a"],
        ),
    ],
)
def test_a_quota_is_usable_from_the_same_namespaces_as_before(given, quota, namespaces):
    pods = [pod("p", each, metadata={"labels": {Q + "name": quota}}) for each in EVERYBODY]
    assert sorted(started(given, *pods)) == [f"{each}/p" for each in namespaces]
