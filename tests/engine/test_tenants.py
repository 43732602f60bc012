"""A tenant's DaemonSets and system-critical pods are held and reclaimed, and closed quotas."""

import pytest

from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import CRITICAL_PRIORITY, DEFAULT_QUOTA, SYSTEM_QUOTA
from quotagate.engine.model.terms import Terms
from tests.engine.strict import DAY, HOUR, MINUTE, WEEK, StrictPlay, selecting

NODE = {"cpu": 8, "gpu": 8}


def cluster(**policy):
    play = StrictPlay(**{"reclaim_delay": 30, **policy})
    for name in ("n0", "n1"):
        play.node(name, NODE, labels={"host": name})
    play.quota("a", NODE)
    play.quota("t", {}, {"cpu": 4, "gpu": 8})
    return play


def daemon(play, node, size, quota="t", **fields):
    play.add(f"daemon-{node}", quota, size, daemon=True, placement=selecting(host=node), **fields)


@pytest.mark.parametrize("size", [{"gpu": 6}, {"cpu": 3}])
def test_a_daemon_does_not_pass_a_max(size):
    play = cluster()
    daemon(play, "n0", size)
    daemon(play, "n1", size)
    assert play.settle().running() == ["daemon-n0"]
    assert play.why("daemon-n1").reason is Reason.AT_MAX


def test_a_daemon_that_holds_devices_is_reclaimed_and_stays_out():
    play = cluster()
    play.returning = {"t"}
    daemon(play, "n0", {"gpu": 2}, on="n0")
    play.add("a", "a", NODE, placement=selecting(host="n0"))
    assert (play.wait(DAY).running(), play.evicted) == (["a"], ["daemon-n0"])


def test_a_daemon_does_not_wait_for_its_node_to_be_ready():
    play = cluster()
    play.node("new", NODE, labels={"host": "new"}, usable=False)
    daemon(play, "new", {"cpu": 1})
    play.add("plain", "t", {"cpu": 1}, placement=selecting(host="new"))
    assert play.settle().gated() == ["plain"]


def test_a_daemon_gets_no_exclusion_and_takes_no_held_room():
    play = cluster()
    play.add("t", "t", {"gpu": 8}, on="n0")
    play.add("a", "a", {"cpu": 7, "gpu": 8}, placement=selecting(host="n0"))
    play.settle()
    for name, cores in (("small", 1), ("large", 2)):
        play.add(name, "t", {"cpu": cores}, daemon=True, placement=selecting(host="n0"))
    assert play.wait(MINUTE).running() == ["a", "small"]
    assert (play.avoided["small"], play.gated()) == ((), ["large"])


def test_a_daemon_is_not_released_for_a_node_to_come():
    play = cluster(capacity={"gpu": 64, "cpu": 64})
    play.add("a", "a", NODE, on="n0")
    daemon(play, "n0", {"cpu": 1}, priority=CRITICAL_PRIORITY)
    assert play.settle().gated() == ["daemon-n0"]


def test_an_agent_is_the_last_of_its_quota_to_go():
    play = cluster()
    daemon(play, "n0", {"cpu": 2}, on="n0")
    play.add("job", "t", {"cpu": 2}, on="n0", since=play.now - WEEK)
    play.add("a", "a", {"cpu": 6}, placement=selecting(host="n0"))
    assert play.wait(HOUR).evicted == ["job"]


def test_a_daemon_outside_every_quota_is_never_held():
    play = cluster(cap_default_quota=True)
    play.quota(DEFAULT_QUOTA, {}, {"cpu": 0})
    daemon(play, "n0", {"cpu": 1}, quota=None)
    play.add("plain", None, {"cpu": 1})
    assert play.settle().gated() == ["plain"]


def test_a_critical_pod_keeps_off_nodes_where_it_could_preempt():
    play = cluster()
    play.add("a", "a", NODE, on="n0")
    play.add("critical", "t", {"gpu": 8}, priority=CRITICAL_PRIORITY)
    assert play.settle().avoided["critical"] == ("n0",)


@pytest.mark.parametrize(
    ("terms", "policy"),
    [(Terms(max_run_time=HOUR), {}), (Terms(drain=True), {}), (Terms(), {"revoke_after": 60})],
)
def test_a_pod_that_was_let_in_as_exempt_is_evicted_only_to_make_room(terms, policy):
    play = cluster(**policy)
    play.quota("t", {}, {"gpu": 0})
    play.engine.set_terms("t", terms)
    play.add("old", "t", {"gpu": 8}, on="n0", adopted=True, priority=CRITICAL_PRIORITY)
    play.add("new", "t", {"gpu": 8}, on="n1", priority=CRITICAL_PRIORITY)
    assert play.wait(DAY).evicted == ["new"]
    play.add("a", "a", NODE, placement=selecting(host="n0"))
    assert play.wait(MINUTE).running() == ["a"]


@pytest.mark.parametrize("quota", [DEFAULT_QUOTA, SYSTEM_QUOTA])
def test_the_reserved_quotas_are_closed_before_they_are_stored(quota):
    def refusal(namespace, **policy):
        return StrictPlay(**policy).engine.membership(namespace, quota).refusal

    assert refusal("team").reason is Reason.NAMESPACE_NOT_ALLOWED
    assert refusal("kube-system") is None
    assert refusal("team", system_namespaces=("team",)) is None
    assert refusal("team", restrict_namespaces=False) is None
