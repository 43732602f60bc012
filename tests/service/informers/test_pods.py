"""A pod that is deleted with no grace period goes in two writes: it is marked, and then removed."""

import pytest

from quotagate.api.objects import PodObject, typed
from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.policy import Policy
from quotagate.kube.watcher import Applied, Deleted
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.registry import Metrics
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from tests.support.cluster.objects import pod

MARKED = {"deletionTimestamp": "2025-01-01T00:01:00Z", "deletionGracePeriodSeconds": 0}


def stored(version, phase="Running", **metadata):
    manifest = pod("p", spec={"nodeName": "n"}) | {"status": {"phase": phase}}
    manifest["metadata"] |= {"uid": "u", "resourceVersion": version, **metadata}
    return typed(manifest, PodObject)


@pytest.fixture
async def state():
    state = LiveState(None, Policy(), build_reader(Values()), Rules(), Metrics())
    state.pod_informer.handle(Applied(stored("1")))
    return state


async def test_its_room_is_not_given_away_between_the_two(state):
    running = state.engine.pod("u")
    state.pod_informer.handle(Applied(stored("2", **MARKED)))
    assert state.engine.pod("u") == running is not None
    state.pod_informer.handle(Deleted(stored("3", **MARKED)))
    assert state.engine.pod("u") is None


async def test_one_that_a_finalizer_keeps_is_terminating(state):
    state.pod_informer.handle(Applied(stored("2", finalizers=["example.com/keep"], **MARKED)))
    assert state.engine.pod("u").grace_ends is not None
