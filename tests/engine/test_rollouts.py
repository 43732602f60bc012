"""A Deployment rolls out in a full cluster."""

from quotagate.engine.model.decisions import Reason
from tests.engine.strict import DAY, HOUR, MINUTE, SteeredPlay


def version(number, name="web"):
    return {"owner": f"ReplicaSet/{name}-{number}", "deployment": name}


def full(a_max=16, owners_min=0, **policy):
    """Quota a runs its min of 8 as two replicas. Quota b borrows the rest."""
    play = SteeredPlay(8, 8, **policy)
    play.quota("a", 8, a_max), play.quota("b", 0), play.quota("owner", owners_min)
    play.returning.add("b")
    play.add_many("old", 2, "a", 4, on="n0", **version(1))
    play.add_many("b", 2, "b", 4, on="n1")
    return play.wait(MINUTE)


def test_each_new_pod_takes_a_borrowers_room_and_only_one_borrower_is_evicted():
    play = full()
    for index in range(2):
        play.add(f"new{index}", "a", 4, ready=False, **version(2))
        assert play.wait(3 * MINUTE).running(f"new{index}")
        play.change(f"new{index}", ready=True)
        play.terminate(f"old{index}")
    play.wait(HOUR)
    assert (play.running("new"), len(play.running("b"))) == (["new0", "new1"], 2)
    assert [each.quota for each in play.evictions] == ["b"]


def test_new_pods_that_never_become_ready_lose_the_right_and_evictions_stop():
    play = full()
    play.returning.add("a")
    play.add_many("new", 2, "a", 4, ready=False, **version(2))
    assert (len(play.wait(9 * MINUTE).running("new")), play.used("a")) == (1, 12)
    play.wait(DAY)
    assert [each.quota for each in play.evictions] == ["b", "a"]
    assert (play.running("old"), play.used("a")) == (["old0", "old1"], 8)
    wait = play.why(play.gated("new")[0])
    assert wait.reason is Reason.ROLLOUT_STALLED
    assert "not ready within 10 minutes" in wait.message and "maxUnavailable" in wait.message


def test_a_surge_pod_is_a_borrower_to_a_workload_within_its_min():
    play = full(owners_min=8)
    play.add("new", "a", 4, ready=False, **version(2))
    play.wait(2 * MINUTE).add("mine", "owner", 8)
    assert (play.wait(2 * MINUTE).running("mine"), play.used("a")) == (["mine"], 8)


def test_it_never_goes_above_the_max():
    play = full(a_max=8)
    play.add("new", "a", 4, **version(2))
    assert (play.wait(HOUR).evictions, play.why("new").reason) == ([], Reason.ROLLOUT_STALLED)


def test_it_has_no_deadline():
    play = full()
    play.budget("all", 0)
    play.add("new", "a", 4, **version(2))
    assert play.wait(DAY).evictions == []


def test_a_deployment_has_the_right_for_one_rollout_an_hour():
    play = full()
    play.add("second", "a", 4, **version(2))
    play.wait(2 * MINUTE).delete("second")
    play.wait(MINUTE).add("third", "a", 4, **version(3))
    assert "within the hour" in play.wait(50 * MINUTE).why("third").message
    assert play.wait(10 * MINUTE).running("third") == ["third"]


def test_one_pod_of_a_quota_has_the_right_at_a_time():
    play = full()
    play.change("old1", **version(1, "api"))
    play.add("new-web", "a", 4, ready=False, **version(2))
    play.add("new-api", "a", 4, ready=False, **version(2, "api"))
    assert play.wait(5 * MINUTE).running("new") == ["new-web"]
    play.change("new-web", ready=True)
    play.terminate("old0")
    assert play.wait(5 * MINUTE).running("new") == ["new-api", "new-web"]


def test_more_replicas_of_one_version_have_no_such_right():
    play = full()
    play.add("more", "a", 4, **version(1))
    assert play.wait(HOUR).evictions == []


def test_it_does_not_wait_for_hours_to_spare_old_borrowers():
    play = full().wait(10 * DAY)
    play.add("new", "a", 4, **version(2))
    assert play.wait(HOUR + MINUTE).running("new") == ["new"]
