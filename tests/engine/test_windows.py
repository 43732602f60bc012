"""A window reserves whole nodes, and limits commit a job to what comes."""

from quotagate.engine.cache.tree import Tree
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.objects import QuotaSpec
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import Taint
from quotagate.engine.model.terms import Allowance, ComingWindow, Terms
from tests.engine.strict import HOUR, MINUTE, SteeredPlay

GPU = "example.com/gpu"


def window(gpus, opens_at=None):
    coming = ComingWindow(opens_at, {GPU: gpus}, "dusk") if opens_at else None
    return Terms(min={GPU: gpus}, lending_limit={GPU: 0}, calls_in_loans=True, coming=coming)


def lent(nodes=4):
    """Quota b borrows every GPU, one for each pod, and its oldest pods are on every node."""
    play = SteeredPlay(*[{GPU: 8}] * nodes)
    play.quota("a", {GPU: 0}), play.quota("b", {GPU: 0})
    play.returning.add("b")
    for index in range(8 * nodes):
        play.add(f"b{index}", "b", {GPU: 1}, on=f"n{index % nodes}", since=play.now - index)
    return play.settle()


def test_whole_nodes_are_cleared_just_in_time_and_borrowers_do_not_return_to_them():
    play = lent()
    play.engine.set_terms("a", window(16, opens_at := play.now + 16 * MINUTE))
    assert play.wait(14 * MINUTE).evictions == []
    assert len(play.wait(opens_at - play.now).evictions) == 16
    play.delete(*play.running("b")[:3])
    play.wait(MINUTE).add_many("night", 2, "a", {GPU: 8})
    assert (len(play.settle().running("night")), len(play.evictions)) == (2, 16)


def test_the_nodes_are_lent_again_when_it_closes():
    play = lent()
    play.engine.set_terms("a", window(16))
    assert len(play.wait(HOUR).running("b")) == 16
    play.engine.set_terms("a", Terms())
    assert (len(play.settle().running("b")), play.engine.reservations()) == (32, [])


def test_a_childs_window_uses_the_nodes_of_its_parents():
    play = lent()
    play.quota("lab", {GPU: 0}, is_parent=True), play.quota("a", {GPU: 0}, parent="lab")
    play.engine.set_terms("lab", window(16)), play.engine.set_terms("a", window(16))
    assert len(play.wait(HOUR).evictions) == 16
    play.add_many("night", 2, "a", {GPU: 8})
    assert len(play.settle().running("night")) == 2


def test_work_whose_limit_reaches_into_a_window_does_not_start_in_its_room():
    play = SteeredPlay({GPU: 8})
    play.quota("a", {GPU: 0}), play.quota("b", {GPU: 0})
    play.engine.set_terms("a", Terms(coming=ComingWindow(play.now + 2 * HOUR, {GPU: 8}, "dusk")))
    for name, limit in (("long", 3 * HOUR), ("short", HOUR), ("unlimited", None)):
        play.add(name, "b", {GPU: 2}, max_run_time=limit)
    assert play.settle().running() == ["short", "unlimited"]
    assert play.why("long").reason is Reason.WINDOW_AHEAD


def test_a_budget_counts_what_limits_commit_it_to():
    play = SteeredPlay({GPU: 8})
    play.quota("a", {GPU: 0})
    wait = Wait(Reason.BUDGET_SPENT, "too little is left")
    play.engine.set_terms("a", Terms(allowance=Allowance({GPU: 4 * HOUR}, wait, False)))
    for name, hours in (("days", 240), ("first", 3), ("second", 3), ("brief", 1)):
        play.add(name, "a", {GPU: 1}, max_run_time=hours * HOUR)
        play.settle()
    assert play.running() == ["brief", "first"]
    assert play.why("days").reason is Reason.BUDGET_SPENT


def test_no_pod_is_moved_to_a_windows_node():
    play = SteeredPlay(*[{GPU: 8}] * 3)
    play.quota("a", {GPU: 0}), play.quota("web", {GPU: 2}), play.quota("b", {GPU: 8})
    play.returning.add("web")
    for node in ("n0", "n1"):
        play.add(f"web-{node}", "web", {GPU: 1}, on=node, owner="ReplicaSet/w", deployment="w")
    play.engine.set_terms("a", window(8))
    # Only the window's node is left for the pod that would be moved.
    play.node("n1", {GPU: 8}, taints=(Taint("other", "", "NoSchedule"),))
    play.settle().add("large", "b", {GPU: 8})
    assert play.wait(HOUR).evictions == []


def test_only_the_windows_within_a_limit_are_looked_at_and_the_soonest_first():
    tree = Tree(Policy())
    for name, opens_at in (("a", 300), ("b", 200), ("c", 100), ("d", 50), ("a", 150), ("e", 200)):
        tree.change(name, QuotaSpec(name))
        tree.set_terms(name, Terms(coming=ComingWindow(opens_at, {"gpu": 1}, "")))
    tree.set_terms("d", Terms())
    assert [quota.name for quota, _ in tree.windows_opening(before=200)] == ["c", "a"]
    tree.change("c", None)
    assert [quota.name for quota, _ in tree.windows_opening(before=400)] == ["a", "b", "e"]
