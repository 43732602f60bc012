import json

from quotagate.api import keys
from quotagate.api.pods.node_affinity import with_required
from quotagate.api.pods.placement import REQUIRED
from quotagate.api.pools.profile import overlaps, read_profile, root_quota
from quotagate.api.quotas.defaults import with_defaults
from quotagate.api.quotas.status import status_patch
from quotagate.engine.model.decisions import Figures
from quotagate.engine.model.objects import ROOT_QUOTA, SYSTEM_QUOTA
from quotagate.engine.model.selectors import Requirement
from tests.support.manifests.written import node, profile, quota, read_node, read_quota


def test_defaults_fill_the_parent_the_tree_and_the_weight():
    bounds = {"cpu": "1500m", "memory": "2048Mi"}
    top = with_defaults(quota("p", max=bounds, tree_id="t"), lambda _: None)
    assert top["metadata"]["labels"][keys.PARENT] == ROOT_QUOTA
    assert top["metadata"]["annotations"] == dict.fromkeys(
        (keys.SHARED_WEIGHT, keys.DEFAULTED_WEIGHT), '{"cpu":"1500m","memory":"2Gi"}'
    )
    child = quota("c", max=bounds, parent="p", notes={"shared-weight": '{"cpu":3,"gone":1}'})
    filled = with_defaults(child, {"p": read_quota(top)}.get)["metadata"]
    assert filled["labels"][keys.TREE_ID] == "t"
    assert json.loads(filled["annotations"][keys.SHARED_WEIGHT]) == {"cpu": "3", "memory": "2Gi"}


def test_a_malformed_annotation_is_passed_over_but_a_malformed_bound_is_a_fault():
    lenient = read_quota(quota("q", notes={"shared-weight": "{", "namespaces": "a,b"}))
    assert (lenient.spec.weight, lenient.spec.namespaces, lenient.spec.fault) == ({}, (), None)
    assert [flaw.rule for flaw in lenient.flaws] == ["weight-malformed", "namespaces-malformed"]
    assert "spec.max: cpu: '1e999'" in read_quota(quota("q", max="1e999")).spec.fault
    assert "below zero" in read_quota(quota("q", min=-1)).spec.fault


def test_a_quota_can_name_the_namespaces_that_may_use_it():
    def open_to(name, notes=None, **flags):
        return read_quota(quota(name, namespace="q", notes=notes), **flags).spec.open_to

    assert open_to("q", restrict_namespaces=False) is None
    assert open_to("q") == open_to("other") == {"q"}
    assert open_to("other", {"namespaces": '["y"]'}) == {"y"}
    assert open_to("q", {keys.ALLOWED_NAMESPACES: '["x"]', "namespaces": '["y"]'}) == set("qxy")
    assert open_to("other", {keys.ALLOWED_NAMESPACES: "x"}) == set()
    assert open_to(SYSTEM_QUOTA) == set()


def test_only_figures_that_differ_are_patched():
    notes = {"request": '{"cpu":"2000m","memory":"0"}', "runtime": '{"cpu":"1"}'}
    stored = read_quota(quota("q", notes=notes) | {"status": {"used": {"cpu": "1", "gone": "1"}}})
    figures = Figures(*[{}] * len(Figures._fields))._replace(
        request={"cpu": 2000}, runtime={"cpu": 100, "memory": 2**30}, used={"cpu": 100}
    )
    assert status_patch(stored, figures, guarantee_usage=False) == {
        "metadata": {"annotations": {keys.RUNTIME: '{"cpu":"100m","memory":"1Gi"}'}},
        "status": {"used": {"cpu": "100m", "gone": None}},
    }
    settled = figures._replace(runtime={"cpu": 1000}, used={"cpu": 1000, "gone": 1})
    assert status_patch(stored, settled, guarantee_usage=False) == {}


def _nodes():
    size = {"cpu": "7501m", "memory": "10Gi", "nvidia.com/gpu": 3}
    return [
        read_node(node(name, size, labels={"pool": pool}, unschedulable=name == "b"))[0]
        for name, pool in ("ax", "bx", "cy")
    ]


def test_a_profile_generates_the_root_of_its_pool():
    root = root_quota(read_profile(profile("x", "x", resourceRatio="0.9")), _nodes())
    spec = read_quota(root).spec
    assert spec.min == {"cpu": 13501, "memory": 18 * 2**30}
    assert spec.pool_capacity == {**spec.min, "nvidia.com/gpu": 5}
    assert root["spec"]["max"] == dict.fromkeys(("cpu", "memory"), "4611686018427387")
    assert (
        json.loads(root["metadata"]["annotations"][keys.UNSCHEDULABLE_RESOURCE])["cpu"] == "6750m"
    )
    assert (spec.name, spec.namespace, spec.is_parent) == ("x-root", "quotas", True)


def test_the_tree_id_is_the_fnv_1a_hash_of_the_profile():
    # The hash of "/" alone, from FNV's offset basis and prime.
    expected = (14695981039346656037 ^ ord("/")) * 1099511628211 % 2**64
    assert read_profile(profile("x", "x") | {"metadata": {}}).tree == str(expected)


def test_a_ratio_out_of_range_counts_as_one_and_is_reported():
    for ratio in ("0", "1.5", "90%", "900m"):
        read = read_profile(profile("x", "x", resourceRatio=ratio))
        assert read_quota(root_quota(read, _nodes())).spec.min["cpu"] == 15002
        assert "resourceRatio" in read.warnings[0]


def test_overlapping_pools_are_found():
    profiles = [read_profile(profile(name, pool)) for name, pool in ("1x", "2y", "3x")]
    assert [(o.first.name, o.second.name, o.nodes) for o in overlaps(profiles, _nodes())] == [
        ("1", "3", ("a", "b"))
    ]


def test_the_pool_selector_joins_every_required_term_once():
    selector = (Requirement("pool", "In", ("x",)),)
    ours = {"key": "pool", "operator": "In", "values": ["x"]}
    theirs = {"key": "gpu", "operator": "Exists"}

    def affinity(*terms):
        listed = [{"matchExpressions": term} for term in terms]
        return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": listed}}}

    assert with_required(None, selector) == affinity([ours])
    assert with_required(affinity([theirs], [ours]), selector) == affinity([theirs, ours], [ours])
