import math

from quotagate.service.controllers.status.allowance import Allowance


def writes_during(seconds, events_a_second):
    allowance, writes = Allowance(0, 0), 0
    for tick in range(1, seconds * 5 + 1):
        allowed = allowance.available(tick / 5, tick * events_a_second // 5)
        allowance.spend(allowed)
        writes += allowed
    return writes


def test_a_calm_cluster_has_no_limit():
    assert writes_during(5, 10) == math.inf


def test_a_burst_of_2000_pods_leaves_room_for_a_last_write_to_each_of_110_quotas():
    for seconds in (8, 20, 50):
        assert 0 < writes_during(seconds, 8000 // seconds) + 110 < 200


def test_a_faster_burst_earns_no_more_writes():
    assert writes_during(8, 2000) == writes_during(8, 200) <= 13


def test_status_keeps_moving_in_a_cluster_that_is_never_calm():
    assert writes_during(130, 200) - writes_during(70, 200) >= 590


def test_the_limit_lifts_a_second_after_the_burst():
    allowance = Allowance(0, 0)
    assert allowance.available(0.4, 500) < math.inf
    assert allowance.available(1.2, 500) < math.inf
    assert allowance.available(1.6, 500) == math.inf
