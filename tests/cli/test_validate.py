import json

import pytest

from quotagate.api import keys
from quotagate.api.flavors.flavor import flavor_manifest
from quotagate.api.quotas import rules
from quotagate.api.quotas.index import QuotaIndex
from quotagate.engine.model.objects import (
    DEFAULT_QUOTA,
    MAX_DEPTH,
    ROOT_QUOTA,
    SYSTEM_QUOTA,
    Flavor,
)
from quotagate.importers.quota_tree import tree_manifest
from tests.support.commands import broken_rules, problems, run, saved
from tests.support.manifests.written import Q, node, pod, profile, quota, read_quota
from tests.support.shared_data import shared_path

CPU_GPU = {"cpu": 100, "nvidia.com/gpu": 8}
STRICT = {"max-strict-check-resource-keys": '["cpu"]'}
OPEN = {keys.ALLOWED_NAMESPACES: '["elsewhere"]'}
USED = {"status": {"used": {"cpu": 5}}}


def parent(name, *bounds, **more):
    return quota(name, *bounds, is_parent="true", **more)


CLUSTER = [
    parent("top", 10),
    parent("mid", 6, parent="top"),
    quota("leaf", 4, parent="mid", notes={"namespaces": '["x"]'} | OPEN),
    quota("solo"),
    quota(SYSTEM_QUOTA),
    pod("by-label", "elsewhere", metadata={"labels": {Q + "name": "leaf"}}),
    pod("by-namespace", "solo"),
]


@pytest.fixture
def against(tmp_path):
    return lambda manifests=CLUSTER: ("--against", saved(tmp_path / "cluster.json", manifests))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (quota("new", 4, parent="top"), ""),
        (quota("new", 5, parent="top"), "siblings-min-above-parent"),
        (quota("new", 5, parent="top", allow_force_update="true"), ""),
        (parent("mid", 3, parent="top"), "children-min-above-own"),
        (quota("leaf", namespace="other"), "name-taken"),
        (quota(SYSTEM_QUOTA, max=1), "update-reserved"),
        (quota("new", notes={"namespaces": '["x"]'}), "namespace-taken"),
        (quota("new", {}, -1), "max-negative"),
        (quota("new", -1), "min-negative"),
        (quota("solo", notes={"shared-weight": "{"}), "weight-malformed"),
        (quota("new", notes={"shared-weight": '{"cpu":-1}'}), "weight-negative"),
        (quota("new", {"memory": 1}), "min-key-not-in-max"),
        (quota("new", {"memory": "1.5"}, {"memory": "1.2"}), "min-above-max"),
        (quota("new", notes=dict.fromkeys(STRICT, "cpu")), "strict-keys-malformed"),
        (quota("solo", {}, {"memory": 1}, notes=STRICT) | USED, "strict-key-not-in-max"),
        (quota("solo", 0, 4, notes=STRICT) | USED, "max-below-used"),
        (quota("mid", 6, parent="top"), "leaf-has-children"),
        (parent("solo"), "parent-has-pods"),
        (quota("solo", tree_id="t"), "tree-changed"),
        (quota("new", parent="top", tree_id="t"), "tree-differs-from-parent"),
        (quota("new", parent="nobody"), "parent-missing"),
        (quota("new", parent="solo"), "parent-is-leaf"),
        (quota("new", 0, CPU_GPU, parent="top"), "max-keys-differ-from-parent"),
        (parent("top", 10, CPU_GPU), "max-keys-differ-from-child"),
        (parent("top", {}), "child-min-key-missing"),
        (parent("top", 0, parent="mid", allow_force_update="true"), "cycle"),
        (parent("top", 10, parent="top", allow_force_update="true"), "own-parent"),
        (quota("new", parent="top", is_root="true"), "nested-root"),
        (quota("new", is_parent="yes"), "is-parent-malformed"),
        (quota("solo", notes={"namespaces": "a,b"}), "namespaces-malformed"),
        (quota("solo", notes={keys.ALLOWED_NAMESPACES: "a"}), "annotation-malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_is_refused_by_the_one_rule_that_it_breaks(against, change, expected):
    assert broken_rules([change], *against()) == expected.split()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(parent("mid", 4, parent="top"), id="a min just covers the children's"),
        pytest.param(
            parent("mid", 3, parent="top", allow_force_update="true"), id="a min is forced below"
        ),
        pytest.param(parent("top", 5, is_root="true"), id="a pool's root shrinks below"),
        pytest.param(quota("new", 7, 7), id="min equals max"),
        pytest.param(quota("new", 0, 0), id="both are zero"),
        pytest.param(quota("new", "0.5", "500m"), id="both are equal in other units"),
        pytest.param(quota("new", 0, 500, parent="top"), id="a max exceeds the parent's"),
        pytest.param(quota("new", {}, parent="top"), id="a min names less than the parent's"),
        pytest.param(quota("new", 9000, 9000), id="a min at the top has no limit"),
        pytest.param(quota("new", notes={"shared-weight": '{"cpu":0}'}), id="a weight is zero"),
        pytest.param(quota("solo", 0, 5, notes=STRICT) | USED, id="a strict max equals used"),
        pytest.param(quota("solo", 0, 4) | USED, id="a max that is not strict is below used"),
        pytest.param(quota("leaf", 4, parent="top", notes=OPEN), id="a team moves up"),
        pytest.param(
            quota("leaf", 6, parent="mid", notes={"namespaces": '["x","y"]'} | OPEN),
            id="an update is not its own rival for a min or a namespace",
        ),
        pytest.param(quota(DEFAULT_QUOTA, 0, 3), id="the default quota is capped"),
    ],
)
def test_a_change_at_the_edge_of_a_rule_passes(against, change):
    assert broken_rules([change], *against([*CLUSTER, quota(DEFAULT_QUOTA)])) == []


@pytest.mark.parametrize(
    ("stored", "change", "expected"),
    [
        (
            [quota("a", parent="p", tree_id="t")],
            parent("p", tree_id="u"),
            "tree-differs-from-child",
        ),
        ([quota("a", parent="p", tree_id="t")], parent("p", tree_id="t"), ""),
        ([parent("p", tree_id="t")], quota("a", parent="p"), ""),
        ([quota("a", tree_id="t")], quota("a", tree_id="u"), "tree-changed"),
        ([parent("p", {})], quota("a", 0, parent="p"), "min-key-not-in-parent"),
        ([parent("p", 0, CPU_GPU)], quota("a", parent="p"), "max-keys-differ-from-parent"),
        ([parent("p", 2), quota("a", 3)], quota("a", 3, parent="p"), "siblings-min-above-parent"),
        ([quota("a", 3, parent="p")], parent("p", 2), "children-min-above-own"),
        ([], quota("a", 2, 1, allow_force_update="true"), "min-above-max"),
        ([parent(ROOT_QUOTA)], parent(ROOT_QUOTA, 1), "update-reserved"),
        ([parent("p")], quota("p"), ""),
        ([quota("a")], parent("a"), ""),
        ([quota("a"), pod(metadata={"labels": {Q + "name": "a"}})], parent("a"), "parent-has-pods"),
        (
            [quota("a", notes={"namespaces": '["x"]'}), pod(namespace="x")],
            parent("a", notes={"namespaces": '["x"]'}),
            "parent-has-pods",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_verdict_depends_on_what_is_stored(against, stored, change, expected):
    assert broken_rules([change], *against(stored)) == expected.split()


def test_an_update_of_an_unknown_quota_is_refused():
    # Only the webhook can meet this: to `validate`, it is a creation.
    [problem] = rules.Rules().update(read_quota(quota("a")), QuotaIndex(), None)
    assert problem.rule == "quota-not-found"


def test_a_leaf_with_no_pods_can_be_deleted(against):
    assert broken_rules([], *against([parent("p"), quota("a", parent="p")]), "--delete", "a") == []


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        (DEFAULT_QUOTA, "delete-reserved"),
        (SYSTEM_QUOTA, "delete-reserved"),
        ("nobody", "quota-not-found"),
        ("mid", "delete-has-children"),
        ("leaf", "delete-has-pods"),
        ("solo", "delete-has-bound-pods"),
    ],
)
def test_a_deletion_is_refused_by_its_rule(against, name, rule):
    assert broken_rules([], *against(), "--delete", name) == [rule]


def test_a_quota_can_be_deleted_under_its_namespace_s_pods_by_force(against):
    cluster = [quota("a", allow_force_update="true"), pod()]
    assert broken_rules([], *against(cluster), "--delete", "a") == []


def test_a_problem_gives_the_file_the_names_and_the_numbers(against):
    assert problems([quota("new", "4500m", parent="top")], *against()) == [
        {
            "rule": "siblings-min-above-parent",
            "quota": "new",
            "message": "standard input: quota new: its min and its siblings' add up to more than "
            "the min of its parent top: cpu 10500m > 10",
        }
    ]


def test_a_whole_tree_is_checked_in_any_order():
    assert broken_rules(CLUSTER[::-1]) == []
    assert broken_rules([parent("a", parent="b"), parent("b", parent="a")]) == ["cycle"]


def test_changes_that_need_an_order_pass_with_a_warning(against):
    leaf = quota("leaf", 2, parent="mid", notes=OPEN)
    smaller = [parent("top", 2), parent("mid", 2, parent="top"), leaf]
    result = run("validate", "-", *against(), given=smaller)
    assert result.exit_code == 0
    assert "apply again" in result.stderr


def test_what_was_broken_before_is_not_blamed_on_the_change(against):
    cluster = [quota("bad", 9, 1), parent("a", parent="b"), parent("b", parent="a")]
    relabelled = quota("bad", 9, 1, allow_lent_resource="false")
    assert broken_rules([quota("new"), relabelled, parent("a")], *against(cluster)) == []


def test_an_applied_quota_keeps_the_tree_id_that_the_webhook_filled_in(against):
    written = quota("c", parent="p")
    stored = quota("c", parent="p", tree_id="t", notes={keys.LAST_APPLIED: json.dumps(written)})
    cluster = [parent("p", 10, tree_id="t"), stored]
    assert broken_rules([quota("c", 5, parent="p")], *against(cluster)) == []


def test_resources_are_added_from_the_top_down_only_with_the_option(against):
    change = [parent("top", 10, CPU_GPU)]
    assert "--change-resource-keys" in problems(change, *against())[0]["message"]
    assert broken_rules(change, *against(), "--change-resource-keys") == []
    child_first = [quota("leaf", 4, CPU_GPU, parent="mid")]
    assert broken_rules(child_first, *against(), "--change-resource-keys") != []


def test_under_guaranteed_usage_a_min_cannot_grow_into_what_a_sibling_uses(against):
    cluster = [
        parent("root", 10, tree_id="t", is_root="true"),
        quota("a", 2, parent="root", notes={"guaranteed": '{"cpu":"7"}'}),
    ]
    flags = (*against(cluster), "--guarantee-usage")
    assert broken_rules([quota("b", 3, parent="root")], *flags) == []
    assert broken_rules([quota("b", 4, parent="root")], *flags) == ["min-above-guaranteed"]
    assert broken_rules([quota("b", 4, parent="root")], *against(cluster)) == []


def test_depth_and_number_are_limited(monkeypatch):
    chain = [parent(f"q{n}", parent=f"q{n - 1}" if n else "") for n in range(MAX_DEPTH + 1)]
    assert broken_rules(chain[:-1]) == []
    assert broken_rules(chain) == ["too-deep"]
    monkeypatch.setattr(rules, "MAX_QUOTAS", 3)
    assert broken_rules(chain[:6]) == ["too-many-quotas"]


def test_the_limits_count_stored_quotas_too(against, monkeypatch):
    chain = [parent(f"q{n}", parent=f"q{n - 1}" if n else "") for n in range(MAX_DEPTH + 1)]
    assert broken_rules(chain[2:], *against(chain[:2])) == ["too-deep"]
    assert broken_rules(chain, *against(chain)) == []
    monkeypatch.setattr(rules, "MAX_QUOTAS", 3)
    assert broken_rules(chain[2:4], *against(chain[:2])) == ["too-many-quotas"]
    assert broken_rules(chain[:6], *against(chain[:6])) == []


def test_a_tree_past_a_limit_is_refused_before_any_quota_is_read(monkeypatch):
    chain = [parent(f"q{n}", parent=f"q{n - 1}" if n else "") for n in range(MAX_DEPTH + 50)]
    unreadable = quota("typo", {"memory": "4GB"})
    assert broken_rules([unreadable, *reversed(chain)]) == ["too-deep"]
    monkeypatch.setattr(rules, "MAX_QUOTAS", 3)
    assert broken_rules([unreadable, *chain[:3]]) == ["too-many-quotas"]


def test_a_pool_must_cover_its_mins_and_overlap_no_other():
    team = quota("a", 8, {"cpu": 8, "memory": 1}, parent="x-root")
    pool = [profile("x", "x"), node("n", 4, labels={"pool": "x"})]
    assert broken_rules([profile("x", "x"), team]) == []
    assert broken_rules([*pool, team]) == ["siblings-min-above-parent"]
    assert broken_rules([*pool, profile("y", "x")]) == ["pools-overlap"]


def test_a_bad_quantity_names_the_file_the_object_the_field_and_the_cure(tmp_path):
    result = run("validate", saved(tmp_path / "q.json", [quota("a", {}, {"memory": "4GB"})]))
    assert result.exit_code == 2
    assert "q.json: ElasticQuota a/a: spec.max: memory: '4GB' is not a quantity" in result.stderr
    assert "4Gi" in result.stderr


def test_a_misspelt_key_gets_a_warning():
    result = run("validate", "-", given=[quota("a", is_parnet="true")])
    assert result.exit_code == 0
    assert f"did you mean {Q}is-parent?" in result.stderr


def test_the_shared_examples_are_valid():
    for path in shared_path("examples").iterdir():
        assert run("validate", path).exit_code == 0, path


def test_any_quota_may_name_a_flavor_or_leave_it_out():
    h100 = "flavor.quotagate.io/h100"
    parent = quota("p", {"cpu": 4}, {"cpu": 8}, is_parent="true")
    child = quota("c", {"cpu": 1, h100: 2}, {"cpu": 8}, parent="p")
    capped = quota("d", {"cpu": 1, h100: 2}, {"cpu": 8, h100: 2}, parent="p")
    assert broken_rules([parent, child, capped]) == []
    parent["spec"]["min"][h100] = 3
    assert broken_rules([parent, child, capped]) == ["siblings-min-above-parent"]


@pytest.mark.parametrize(
    ("quotas", "cause"),
    [
        ({"a": {"min": {"cpu": 1}}, "b": None}, "quota b: it has no value"),
        ({"a": {"min": {"cpu": 1}, "max": {"cpu": None}}}, "quota a: max: 'cpu' has no amount"),
    ],
)
def test_a_quota_or_a_limit_that_is_null_in_json_is_refused(quotas, cause):
    (problem,) = problems(tree_manifest("company", quotas))
    assert cause in problem["message"]


def test_a_flavors_window_above_the_max_of_its_resource_is_a_problem():
    flavor = flavor_manifest(Flavor("h100", "nvidia.com/gpu", (("model", "h100"),)))
    window = {"schedule": "0 0 * * *", "duration": "1h", "min": {"h100": 32}}
    entry = {"max": {"nvidia.com/gpu": 16}, "policy": {"windows": [window]}}
    assert broken_rules([flavor, tree_manifest("company", {"a": entry})]) == [
        "policy-window-too-large"
    ]


def test_a_quota_that_names_no_namespace_is_checked_in_the_one_that_is_given(against):
    edit = quota("solo", 1)
    del edit["metadata"]["namespace"]
    assert "name-taken" in broken_rules(edit, *against())
    assert broken_rules(edit, *against(), "-n", "solo") == []
