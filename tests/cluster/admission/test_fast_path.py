from concurrent.futures import ThreadPoolExecutor

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster import objects
from tests.support.cluster.other_webhook import GIVEN_A_SIDECAR, REFUSED, STALLED, other_webhook
from tests.support.cluster.readers import is_gated
from tests.support.cluster.waiting import wait_for

ADMISSION = "quotagate.io/admission"


def start(cluster, max, *flags):
    cluster.node()
    serve = cluster.serve(*flags)
    cluster.quota("a", max, max)
    return serve


def reviews(serve):
    return serve.metric("quotagate_webhook_duration_seconds_count", webhook="pods") or 0


def test_a_pod_that_fits_costs_one_review_and_no_write(cluster):
    serve = start(cluster, 4)
    assert not is_gated(cluster.pod("fits", "a"))
    cluster.wait_running("fits")
    wait_for(lambda: cluster.used("a"), {"cpu": "1"})
    assert cluster.writes("pods") == cluster.writes("pods/status") == []
    assert reviews(serve) == 1


def test_with_the_fast_path_off_every_pod_is_gated_and_released(cluster):
    start(cluster, 4, "--no-fast-path")
    assert is_gated(cluster.pod("fits", "a"))
    cluster.wait_running("fits")
    assert len(cluster.writes("pods")) == 1


def test_a_concurrent_burst_never_passes_max(cluster):
    start(cluster, 10)
    bodies = [objects.pod(f"a-{n}", "a") for n in range(60)]
    created = cluster.create_all(kinds.PODS, bodies, at_once=32)
    assert sum(not is_gated(pod) for pod in created) <= 10
    cluster.wait_running("a", 10)
    wait_for(lambda: cluster.amounts("a", "request"), {"cpu": "60"})
    assert len(cluster.gated()) == 50
    assert cluster.evictions() == []


def test_a_dry_run_reserves_nothing(cluster):
    start(cluster, 1)
    for _ in range(3):
        cluster.create(kinds.PODS, objects.pod("dry", "a"), dry_run=True)
    assert not is_gated(cluster.pod("real", "a"))


def test_a_sidecar_added_after_us_is_charged_once(cluster, tmp_path):
    serve = start(cluster, 4)
    with other_webhook(cluster, tmp_path):
        before = reviews(serve)
        cluster.pod("grown", "a", labels=GIVEN_A_SIDECAR)
        assert reviews(serve) == before + 2
    wait_for(lambda: cluster.used("a"), {"cpu": "2"})
    assert not is_gated(cluster.pod("rest", "a", cpu=2))


def test_a_sidecar_that_takes_a_pod_past_max_gets_it_gated(cluster, tmp_path):
    start(cluster, 1)
    with other_webhook(cluster, tmp_path):
        assert is_gated(cluster.pod("grown", "a", labels=GIVEN_A_SIDECAR))
    cluster.pod("small", "a")
    cluster.wait_running("small")
    assert cluster.gated() == ["grown"]


def test_the_room_of_a_pod_refused_after_us_comes_back(cluster, tmp_path):
    start(cluster, 1, "--reservation-timeout", "1s")
    with other_webhook(cluster, tmp_path), pytest.raises(ApiError, match="the other webhook"):
        cluster.pod("refused", "a", labels=REFUSED)
    cluster.pod("next", "a")
    cluster.wait_running("next")


def test_a_copied_or_forged_annotation_buys_nothing(cluster):
    start(cluster, 1)
    genuine = cluster.pod("first", "a")["metadata"]["annotations"][ADMISSION]
    for number, value in enumerate([genuine, genuine[:-3] + "abc", "junk", "," * 50_000]):
        assert is_gated(cluster.pod(f"forged-{number}", "a", annotations={ADMISSION: value}))
    wait_for(lambda: cluster.amounts("a", "request"), {"cpu": "5"})
    wait_for(lambda: cluster.used("a"), {"cpu": "1"})
    assert len(cluster.gated()) == 4


def test_a_pod_that_lands_above_max_after_its_reservation_expired_is_evicted(cluster, tmp_path):
    start(cluster, 1, "--reservation-timeout", "1s")
    with other_webhook(cluster, tmp_path) as other, ThreadPoolExecutor() as pool:
        late = pool.submit(cluster.pod, "late", "a", labels=STALLED)
        assert other.stalling.wait(20)
        cluster.pod("punctual", "a")
        cluster.wait_running("punctual")
        other.go_on.set()
        assert not is_gated(late.result())
    wait_for(cluster.evictions, ["late"])
    wait_for(lambda: cluster.events("late", "OverMax"))


def test_a_new_pod_does_not_pass_one_with_the_better_claim(cluster):
    cluster.node(cpu=4)
    cluster.serve()
    cluster.quota("a", 4)
    cluster.quota("b", 0)
    cluster.pod("borrower", "b", cpu=3, terminate_after="1h", grace=3600)
    cluster.wait_running("borrower")
    cluster.pod("owner", "a", cpu=4)
    cluster.wait_state("Terminating", "borrower")
    assert is_gated(cluster.pod("newcomer", "b"))
    cluster.delete_pod("borrower", grace_seconds=0)
    cluster.wait_running("owner")
    assert cluster.gated() == ["newcomer"]
