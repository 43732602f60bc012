"""Which quota a pod belongs to, as quotas come, move and go."""

from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import DEFAULT_QUOTA, QuotaSpec
from tests.engine.stage import Play


def test_a_pod_of_an_unknown_quota_waits_until_it_exists():
    play = Play(2)
    play.quota("b")
    play.add_many("b", 2, "b", on="n0")
    play.add("x", "vison", priority=1000)
    assert play.settle().why("x").reason is Reason.UNKNOWN_QUOTA
    assert "vison" in play.why("x").message
    assert play.evicted == []
    play.quota("vison", 1)
    assert play.settle().running("x") == ["x"]


def test_pods_bind_by_label_then_namesake_then_list_then_default():
    play = Play()
    bind = play.engine.membership
    play.quota("lister", namespaces=("ns",))
    play.quota("other")
    assert bind("ns", None).quota == "lister"
    play.quota("ns", namespace="elsewhere")
    assert bind("ns", None).quota == "lister"
    play.quota("ns", namespace="ns")
    assert bind("ns", None).quota == "ns"
    assert bind("ns", "other").quota == "other"
    assert bind("stranger", None) == (DEFAULT_QUOTA, False, None)


def test_a_parent_does_not_take_the_pods_of_its_namesake_namespace():
    play = Play()
    play.quota("ns", namespace="ns", is_parent=True)
    assert play.engine.membership("ns", None).quota == DEFAULT_QUOTA
    assert play.engine.membership("ns", "ns").refusal.reason is Reason.PARENT_QUOTA


def test_a_closed_quota_neither_admits_nor_counts_a_stranger():
    play = Play(4)
    play.quota("a", 4, open_to=frozenset({"home"}))
    play.add("x", "a")
    assert play.settle().why("x").reason is Reason.NAMESPACE_NOT_ALLOWED
    assert play.engine.figures("a").request == {"gpu": 0}


def test_deleting_a_quota_frees_the_pods_that_its_namespace_bound():
    play = Play(4)
    play.quota("a", 1, 1, namespaces=("ns",))
    play.add_many("a", 2, None)
    play.settle().engine.remove_quota("a")
    assert play.settle().running() == ["a0", "a1"]
    assert play.used(DEFAULT_QUOTA) == 2


def test_moving_a_quota_moves_its_use():
    play = Play(10)
    play.quota("p", is_parent=True)
    play.quota("q", is_parent=True)
    play.quota("a", parent="p")
    play.add("a", "a", 3)
    play.settle().quota("a", parent="q")
    assert (play.settle().used("p"), play.used("q")) == (0, 3)


def test_a_cycle_stops_only_the_quotas_in_it_until_it_is_broken():
    play = Play(10)
    play.quota("p", is_parent=True, parent="q")
    play.quota("q", is_parent=True, parent="p")
    play.quota("a", parent="p")
    play.quota("b")
    play.add("a", "a")
    play.add("b", "b")
    assert play.settle().running() == ["b"]
    assert play.why("a").reason is Reason.BROKEN_QUOTA
    play.quota("q", is_parent=True)
    assert play.settle().running() == ["a", "b"]


def test_the_default_quota_can_be_capped():
    play = Play(10, cap_default_quota=True)
    play.engine.set_quota(QuotaSpec(DEFAULT_QUOTA, max={"gpu": 2}))
    play.add_many("x", 3, None)
    assert play.settle().gated() == ["x2"]
