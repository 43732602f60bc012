import random

from quotagate.engine.cache.timers import Timers


def test_deadlines_come_due_once_and_in_order_however_often_they_are_moved():
    for seed in range(20):
        rng, timers, expected = random.Random(seed), Timers(), {}
        for _ in range(2000):
            key, time = rng.randrange(10), rng.choice([None, 1, 2, 3])
            timers.set(key, time)
            expected[key] = time
        due = list(timers.due(2))
        assert sorted(due) == [key for key in range(10) if expected[key] in (1, 2)]
        assert [expected[key] for key in due] == sorted(expected[key] for key in due)


def test_cancelling_a_deadline_and_setting_it_again_takes_no_more_memory():
    timers = Timers()
    for _ in range(10_000):
        timers.set("hold", None)
        timers.set("hold", 60)
    assert len(timers._heap) < 100
    assert list(timers.due(60)) == ["hold"]
