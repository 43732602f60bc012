from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import GangSpec, PodTemplate, Role, Stage
from tests.engine.stage import Play


def staged(name, workers=1, size=None, **settings):
    template = PodTemplate({"gpu": size}, {"gpu": size}) if size else None
    roles = (Role("leader", 1), Role("worker", workers, True, template))
    return {"gang": name, "gang_spec": GangSpec(1 + workers, roles=roles, **settings)}


def lead(play, gang, quota="a", size=1):
    play.add(f"{gang['gang']}-leader", quota, size, role="leader", leader=True, **gang)


def test_room_of_the_templates_size_is_held_until_the_workers_come():
    play = Play(16)
    play.quota("a", 8, 8)
    one, two = staged("one", 2, 3), staged("two", 2, 3)
    lead(play, one)
    lead(play, two)
    play.add("single", "a", 2, created=play.now + 1)
    assert play.settle().running() == ["one-leader"]
    play.add_many("one-worker-", 2, "a", 3, role="worker", **one)
    assert play.settle().running() == ["one-leader", "one-worker-0", "one-worker-1"]
    assert play.why("two-leader").reason is Reason.AT_MAX


def test_held_room_is_given_up_if_the_workers_never_come():
    play = Play(8)
    play.quota("a", 8, 8)
    lead(play, staged("one", 1, 7, timeout=60))
    play.settle().add("single", "a", 2)
    assert play.wait(59).gated() == ["single"]
    assert play.wait(2).gated() == []


def test_whether_a_second_pod_is_assumed_follows_a_change_of_max():
    play = Play(16)
    play.quota("a", 0, 0)
    for name in ("one", "two"):
        lead(play, staged(name), size=2)
    play.settle().quota("a", 0, 4)
    assert play.settle().running() == ["one-leader"]


def test_a_workload_of_fixed_size_starts_whole_and_then_shrinks_to_its_minimum():
    play = Play(4)
    play.quota("a", 2)
    play.quota("b", 0)
    play.add("first", "a", 1)
    gang = staged("app", 1, 1, min_resources={"gpu": 4})
    lead(play.settle(), gang, "b")
    assert play.settle().gated() == ["app-leader"]
    play.delete("first")
    play.settle().add_many("app-worker-", 3, "b", 1, role="worker", **gang)
    assert len(play.settle().running()) == 4
    play.add("owner", "a", 2)
    assert [name[:-2] for name in play.settle().evicted] == ["app-worker"] * 2
    assert "owner" in play.running()


def test_a_job_with_more_workers_than_placeholders_has_all_of_its_quota_room_held():
    play = Play(200)
    play.quota("a", 200)
    gang = staged("big", 199, 1)
    lead(play, gang)
    play.settle().add("single", "a")
    assert play.settle().gated() == ["single"]
    play.add_many("big-worker-", 199, "a", role="worker", **gang)
    assert len(play.settle().running("big")) == 200


def test_a_leader_that_names_a_huge_job_costs_few_placeholders():
    play = Play(8)
    play.quota("a", 8)
    lead(play, staged("huge", 100_000, 1))
    assert "can never get 100001" in play.settle().why("huge-leader").message
    assert len(play.engine._cache.ledger.records) == 1 + 128 + 1


def test_an_ordered_stateful_set_too_large_for_a_placeholder_each_starts_pod_by_pod():
    play = Play(256)
    play.quota("a", 200, 200)
    role = Role("", 200, True, PodTemplate({"gpu": 1}, {"gpu": 1}))
    for number in range(3):
        play.add(f"set-{number}", "a", gang="set", gang_spec=GangSpec(200, roles=(role,)))
        assert len(play.settle().running()) == number + 1
    play.add("single", "a")
    assert play.settle().gated() == ["single"]


def test_a_leader_waits_until_pods_released_before_it_have_landed():
    play = Play(4, 4)
    play.quota("a", 4)
    play.quota("b", 4)
    play.settle().add("early", "b", 3)
    (release,) = filter(None, play.engine.decide(play.now))
    lead(play, staged("one", 1, 3))
    assert list(filter(None, play.engine.decide(play.now))) == []
    assert "released before it" in play.why("one-leader").message
    # It takes the node that was meant for the gang.
    play.change(release.pod.uid, stage=Stage.RUNNING, node="n1", since=play.now)
    assert play.settle().running() == ["early", "one-leader"]
    play.add("one-worker", "a", 3, role="worker", **staged("one", 1, 3))
    assert play.settle().pods["one-worker"].node == "n0"
