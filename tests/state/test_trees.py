"""A QuotaTree's word comes before that of the objects which are stored for it."""

import random

import pytest

from quotagate.api import keys
from quotagate.api.trees.last_good import pack
from quotagate.settings.model import Values
from quotagate.state.cluster import state_for
from tests.support.cluster import objects
from tests.support.commands import problems
from tests.support.manifests.trees import GPU, team, tree

OLD = tree(a=team(6), b=team(2, policy={"maxRunTime": "1h"}))
NEW = tree(top={}, renamed=team(2, parent="top", namespaces=["a"]), b=team(6, parent="top"))


def put(state, manifest):
    stores = {"QuotaTree": state.trees, "ElasticQuota": state.quotas, "QuotaPolicy": state.policies}
    metadata = manifest["metadata"] | {"creationTimestamp": "2027-01-01T00:00:00Z"}
    key = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    stores[manifest["kind"]].apply(key, manifest | {"metadata": metadata})


def state_with(*manifests):
    state = state_for(Values())
    for manifest in manifests:
        put(state, manifest)
    return state


def stored_for(manifest):
    trees = state_with(manifest).trees
    return [*trees.quota_manifests.values(), *trees.policy_manifests.values()]


def in_force(state):
    return dict(state.engine.quotas), state.policies.policies()


@pytest.mark.parametrize("seed", range(30))
def test_however_far_the_writes_had_got_the_new_version_is_in_force_whole(seed):
    rng = random.Random(seed)
    versions = [*stored_for(OLD), *stored_for(NEW)]
    left = {(m["kind"], m["metadata"]["name"]): m for m in rng.sample(versions, rng.randint(0, 6))}
    listed = [*left.values(), NEW]
    rng.shuffle(listed)
    assert in_force(state_with(*listed)) == in_force(state_with(NEW))


def test_a_bad_version_leaves_the_last_good_one_in_force_also_after_a_restart():
    bad, state = tree(a=team(9, 1)), state_with(NEW)
    good = in_force(state)
    put(state, bad)
    assert in_force(state) == good and state.trees.by_name["company"].problems
    status = {"lastGood": pack(state.trees.by_name["company"].good)}
    assert in_force(state_with(*stored_for(OLD), bad | {"status": status})) == good


def test_deleting_the_tree_leaves_its_quotas_and_policies_in_force():
    state = state_with(OLD, *stored_for(OLD))
    quotas, policies = in_force(state)
    state.trees.delete("company")
    assert in_force(state) == (quotas, [each._replace(tree=None) for each in policies])


@pytest.mark.parametrize("tree_first", [False, True])
def test_it_adopts_a_quota_only_if_that_says_so_and_keeps_its_weight(tree_first):
    def listed(annotations):
        quota = objects.quota("a", {"gpu": 1}, {"gpu": 40}, annotations=annotations)
        quota |= {"kind": "ElasticQuota"}
        return state_with(*([OLD, quota] if tree_first else [quota, OLD]))

    refused = listed({})
    assert refused.engine.quotas.keys() == {"a"} and refused.engine.quotas["a"].min == {GPU: 1}
    assert "annotate elasticquota a" in refused.trees.by_name["company"].problems[0].message
    spec = listed({keys.ADOPT: "company"}).engine.quotas["a"]
    assert (spec.min, spec.weight, spec.namespace) == ({GPU: 6}, {GPU: 40}, "default")


def test_two_trees_share_no_name_and_no_namespace():
    state = state_with(OLD, tree("second", a=team(1)), tree("third", c=team(1, namespaces=["b"])))
    rules = [[each.rule for each in t.problems] for t in state.trees.by_name.values()]
    assert rules == [[], ["name-taken"], ["namespace-taken"]]
    state.trees.delete("company")
    assert state.engine.quotas.keys() == {"a", "c"}


def test_a_tree_comes_into_force_once_the_policy_in_its_way_has_gone():
    _, _, policy = stored_for(OLD)
    state = state_with(policy | {"metadata": policy["metadata"] | {"labels": {}}}, OLD)
    assert not state.trees.in_force
    state.policies.delete(*state.policies.stored)
    assert state.trees.in_force == {"company"}


def test_a_policy_that_is_only_tried_out_stays_although_another_tree_has_a_problem():
    state = state_with(OLD, tree("second", a=team(1)))
    (policy,) = state.policies.policies()
    tried = policy._replace(max_run_time=60)
    state.policies.follow_trees({tried.key: tried}, state.trees.in_force)
    assert state.policies.policies() == [tried]


def test_the_wait_of_a_paused_quota_points_to_its_tree():
    state = state_with(tree(a=team(1, policy={"state": "Paused"})))
    state.finish()
    assert "its policy in QuotaTree company to Open" in state.rulings["a"].terms.stop.message


def test_a_quota_of_a_tree_that_lists_no_namespace_is_not_told_to_get_an_annotation():
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}
    assert problems([tree(a=team(1, namespaces=[]), b={}), namespace]) == []
