"""Under --quota-rules warn, what the engine is told as a tree changes in any order."""

import json
import random
from itertools import count

import pytest

from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.objects import DEFAULT_QUOTA, Pod, Stage
from quotagate.engine.model.policy import Policy
from quotagate.kube.watcher import Applied, Deleted
from tests.support.states import empty_state, feed

Q = "quota.scheduling.koordinator.sh/"


class Tree:
    def __init__(self):
        policy = Policy(capacity={"cpu": 100_000}, check_nodes=False)
        self.state = empty_state(policy, rules=Rules(warns=True), linger_seconds=60)
        self.engine, self.quotas = self.state.engine, self.state.quotas
        self._versions = count(1)

    def put(self, name, parent="", min=0, max=None, is_parent=False, namespaces=()):
        metadata = {
            "name": name,
            "namespace": "quotas",
            "resourceVersion": str(next(self._versions)),
            "creationTimestamp": "2020-01-01T00:00:00Z",
            "labels": {Q + "parent": parent, Q + "is-parent": json.dumps(is_parent)},
            "annotations": {Q + "namespaces": json.dumps(namespaces)},
        }
        spec = {"min": {"cpu": min}, "max": max or {"cpu": 50}}
        self._handle(Applied({"metadata": metadata, "spec": spec}))

    def delete(self, name):
        self._handle(Deleted({"metadata": {"name": name, "namespace": "quotas"}}))

    def run(self, uid, namespace, label=None, **charge):
        charge = charge or {"cpu": 1000}
        pod = Pod(uid, namespace, uid, charge, charge, Stage.RUNNING, "node", label)
        self.engine.set_pod(pod, 0)

    def _handle(self, event):
        feed(self.quotas, event)


def sound_tree(rng):
    """Two levels of parents over four teams, under names that differ from tree to tree."""
    top, *parents = rng.sample("pqrs", 3)
    teams = {
        name: {"parent": rng.choice(parents), "min": rng.randint(0, 5), "namespaces": [f"n{n}"]}
        for n, name in enumerate(rng.sample("abcdef", 4))
    }
    middle = {
        name: {"parent": top, "min": sum(t["min"] for t in teams.values() if t["parent"] == name)}
        for name in parents
    }
    above = middle | {top: {"min": sum(each["min"] for each in middle.values())}}
    return teams | {name: fields | {"is_parent": True} for name, fields in above.items()}


@pytest.mark.parametrize("seed", range(40))
async def test_from_one_sound_tree_to_another_no_pod_is_let_go_and_history_leaves_no_trace(seed):
    rng, tree, before = random.Random(seed), Tree(), {}
    for _ in range(6):
        after = sound_tree(rng)
        for name in rng.sample(sorted(before | after), len(before | after)):
            tree.put(name, **after[name]) if name in after else tree.delete(name)
            for n in range(4) if before else ():
                membership = tree.engine.membership(f"n{n}", None)
                assert membership.quota != DEFAULT_QUOTA and not membership.refusal
            index, rules = tree.quotas.index, tree.state.rules
            for quota in index:
                assert tree.engine.quotas[quota.name].unsettled or not rules.conflicts(quota, index)
        for n in range(4):
            tree.run(f"pod-{n}", f"n{n}")
        assert tree.engine.quotas == {quota.name: quota.spec for quota in index}
        assert (tree.quotas.problems, tree.engine.recount()) == ({}, [])
        before = after


def test_a_deleted_quota_holds_its_pods_for_a_while_and_no_longer():
    tree = Tree()
    tree.put("org", is_parent=True)
    tree.put("team", "org", namespaces=["n"])
    tree.run("bound", "n")
    tree.run("labelled", "elsewhere", "team")
    tree.delete("team")
    assert tree.engine.figures("org").used == {"cpu": 2000}
    tree.state.time += 59
    assert not tree.quotas.follow_clock()
    tree.state.time += 1
    assert tree.quotas.follow_clock()
    assert "team" not in tree.engine.quotas
    assert {tree.engine.quota_of(uid) for uid in ("bound", "labelled")} == {DEFAULT_QUOTA}


def test_a_resource_that_only_the_parent_names_yet_counts_its_childrens_pods():
    tree = Tree()
    tree.put("org", is_parent=True)
    tree.put("team", "org")
    tree.run("pod", "n", "team", memory=3)
    tree.put("org", is_parent=True, max={"cpu": 50, "memory": 4})
    assert tree.engine.figures("org").used["memory"] == 3
    assert [p.rule for p in tree.quotas.problems["team"]] == ["max-keys-differ-from-parent"]
