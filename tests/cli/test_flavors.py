import random

import pytest
import yaml

from quotagate.api.flavors.flavor import flavor_manifest, read_flavor
from quotagate.cli.render.amounts import short_amount
from quotagate.common.errors import InputError
from quotagate.sandbox.nodes import GPU, MODEL, RACK, node_labels
from tests.support.commands import broken_rules, problems, run, saved
from tests.support.manifests.flavors import A100, H100, flavor, gpu_nodes
from tests.support.manifests.written import node, quota


def proposal(manifests, *flags):
    result = run("flavors", "-f", "-", *flags, given=manifests)
    assert result.exit_code == 0, result.output
    proposed = list(yaml.safe_load_all(result.stdout))
    assert broken_rules([*manifests, *proposed]) == []
    return {each["metadata"]["name"]: each["spec"] for each in proposed}, result.stderr


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (flavor("h100", nodeLabel={}), "'nodeLabel' is not a field; did you mean nodeLabels?"),
        (flavor("h100", nodeLabels={}), "spec.nodeLabels: it needs at least one label"),
        (flavor("h100", nodeLabels={"spot": True}), "the value of spot must be text"),
        (flavor("h100", nodeLabels={MODEL: "Tesla T4"}), "no label can have the value 'Tesla T4'"),
        (flavor("h100", resource="gpu"), "spec.resource: no pod asks for 'gpu'"),
        (flavor("h100", cost=-1), "spec.cost: -1 is below zero"),
        (flavor("h100", capacity="lots"), "spec.capacity: "),
        (flavor("spot", resource="cpu"), "must end in -cpu"),
    ],
)
def test_a_bad_flavor_is_refused_with_its_field_and_the_cause(manifest, words):
    result = run("validate", "-", given=[manifest])
    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())


def test_any_spec_is_either_refused_or_read_the_same_once_written_again():
    chance, read = random.Random(7), 0
    values = [None, True, -1, 2.5, "", "8", "1e400", "\ud800", [], {}, {"a": "b"}, {"a": 1}, GPU]
    for _ in range(1000):
        fields = chance.sample(["resource", "nodeLabels", "cost", "capacity"], chance.randint(1, 2))
        try:
            found = read_flavor(flavor("x", **{name: chance.choice(values) for name in fields}))
        except InputError:
            continue
        read += 1
        assert read_flavor(flavor_manifest(found)) == found
    assert read


def test_flavor_keys_need_not_match_between_parent_and_child_or_min_and_max():
    tree = [
        quota("org", {GPU: 16, H100: 8}, {GPU: 48}, is_parent="true"),
        quota("a", {GPU: 8, H100: 8}, {GPU: 48, A100: 4}, parent="org"),
        quota("b", {GPU: 8}, {GPU: 48}, parent="org"),
    ]
    assert broken_rules([flavor("h100"), flavor("a100"), *tree]) == []
    tree[2] = quota("b", {GPU: 8, H100: 1}, {GPU: 48}, parent="org")
    assert broken_rules([flavor("h100"), flavor("a100"), *tree]) == ["siblings-min-above-parent"]


def test_validate_names_each_mistake_with_flavors():
    found = problems(
        [
            *(flavor("h100"), flavor("a100"), flavor("spot", nodeLabels={"spot": "yes"})),
            *gpu_nodes({MODEL: "H100", "spot": "yes"}, {MODEL: "A100"}),
            quota("typo", {GPU: 0}, {GPU: 8, A100 + "0": 8}),
            quota("greedy", {GPU: 8, H100: 8, A100: 1}, {GPU: 16}),
            quota("org", {GPU: 8}, {GPU: 8}, is_parent="true"),
            quota("team", {GPU: 8, A100: 8}, {GPU: 8}, parent="org"),
        ]
    )
    said = {each["rule"]: each["message"] for each in found}
    assert len(found) == 4
    assert f"h100 and spot overlap: {GPU} on n0 counts as h100 alone" in said["flavors-overlap"]
    assert "did you mean a100?" in said["flavor-unknown"]
    assert "(a100 1, h100 8)" in said["flavor-mins-above-min"]
    assert f"add {A100} to the min of org" in said["flavor-min-not-in-parent"]


def test_a_key_is_only_warned_of_where_the_flavors_are_kept_elsewhere(tmp_path):
    team = [quota("a", {GPU: 8, H100: 8}, {GPU: 8})]
    result = run("validate", "-", given=team)
    assert result.exit_code == 0
    assert "no Flavor is named h100" in result.stderr
    others = saved(tmp_path / "cluster.json", [flavor("a100")])
    assert broken_rules(team, "--against", others) == ["flavor-unknown"]


def test_flavors_are_proposed_by_model_with_the_shortest_names_that_differ():
    products = ["NVIDIA-H100-80GB-HBM3"] * 2 + ["A100-SXM4-40GB", "A100-SXM4-80GB", "Tesla-T4"]
    found, said = proposal(gpu_nodes(*({MODEL: each} for each in products), {}))
    assert list(found) == ["a100-sxm4-40gb", "a100-sxm4-80gb", "h100", "t4"]
    assert found["h100"] == {"resource": GPU, "nodeLabels": {MODEL: products[0]}}
    assert f"{H100}: {GPU}=16 on 2 nodes" in said
    assert "on n5 gets no flavor" in said


def test_spot_is_proposed_as_the_cheaper_where_every_node_says_which_it_is():
    model, kind = "karpenter.k8s.aws/instance-gpu-name", "karpenter.sh/capacity-type"
    nodes = gpu_nodes(*({model: "t4", kind: each} for each in ("spot", "on-demand")))
    costs = {name: spec.get("cost") for name, spec in proposal(nodes)[0].items()}
    assert costs == {"t4-on-demand": None, "t4-spot": 0.5}
    assert list(proposal(nodes, "--resource", "cpu")[0]) == ["on-demand-cpu", "spot-cpu"]
    # On GKE only the spot nodes have the label, and two flavors would overlap.
    model = {"cloud.google.com/gke-accelerator": "nvidia-l4"}
    nodes = gpu_nodes(model, model | {"cloud.google.com/gke-spot": "true"})
    assert list(proposal(nodes)[0]) == ["l4"]


def test_a_proposal_leaves_out_nodes_that_have_a_flavor_and_takes_any_label():
    nodes = gpu_nodes({MODEL: "H100", "kind": "new"}, {MODEL: "A100", "kind": "old"})
    assert list(proposal([*nodes, flavor("h100")])[0]) == ["a100"]
    assert list(proposal(nodes, "--by", "kind")[0]) == ["new", "old"]


def test_a_flavor_of_memory_is_shown_as_a_quantity():
    key = "flavor.quotagate.io/fast"
    manifests = [
        flavor("fast", resource="memory"),
        node("n", {"memory": "64Gi"}, labels={MODEL: "FAST"}),
        quota("a", {"memory": "16Gi", key: "8Gi"}, {"memory": "64Gi", key: "32Gi"}),
    ]
    shown = run("plan", "-", given=manifests).stdout
    [row] = [line.split() for line in shown.splitlines() if key in line]
    assert row[row.index(key) + 1 :][:2] == ["8Gi", "32Gi"]


@pytest.mark.parametrize(
    ("resource", "amount", "shown"),
    [
        ("flavor.quotagate.io/fast", 3 * 2**29 + 1, "~1.5Gi"),
        ("hugepages-2Mi", 2**30, "1Gi"),
        (H100, 1024, "1024"),
        ("flavor.quotagate.io/spot-cpu", 2**21, "2097152m"),
    ],
)
def test_only_bytes_are_shown_in_binary_units(resource, amount, shown):
    assert short_amount(resource, amount) == shown


def test_no_rack_of_the_sandbox_mixes_models():
    labels = node_labels(0, {"H100": 3, "A100": 1}, rack_size=2)
    assert [(each[MODEL], each[RACK]) for each in labels] == [
        *(("H100", "rack-1"), ("H100", "rack-1"), ("H100", "rack-2"), ("A100", "rack-3"))
    ]
    assert "H100=2,A100=4" in run("sandbox", "--models", "H100").stderr
