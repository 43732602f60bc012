"""Each fault once, under a steady stream of pods. `make soak` mixes hundreds."""

from contextlib import closing

import pytest

from tests.cluster.faults import catalogue
from tests.cluster.faults.rig import rig_on
from tests.support.cluster.harness import Cluster


@pytest.fixture(scope="module")
def rig(shared_plane):
    with (
        closing(Cluster(*shared_plane)) as cluster,
        rig_on(cluster, 1, "--lease-duration=6s", with_tenants=True) as rig,
    ):
        yield rig


@pytest.fixture
def cluster(rig):
    """So that a failure shows the replicas' logs."""
    return rig.cluster


def test_a_rolling_restart_behind_a_service_refuses_no_pod(rig, cluster):
    before = len(rig.load.refusals)
    rig.suffer(catalogue.rolling_restart)
    assert rig.load.refusals[before:] == rig.findings() == []


@pytest.mark.parametrize("fault", [f for f in catalogue.FAULTS if f != catalogue.rolling_restart])
def test_the_promises_hold_through(fault, rig, cluster):
    rig.suffer(fault)
    assert rig.findings() == []
    assert rig.recoveries == rig.deletions


def test_after_all_that_the_books_come_to_zero_and_uninstall_frees_every_pod(rig, cluster):
    rig.finish()
    assert rig.findings() == []
