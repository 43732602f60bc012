"""A release that was on its way when its term ended, and lands afterwards."""

import asyncio
import time

import pytest

from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.policy import Policy
from quotagate.service.controllers.leadership import Leadership
from quotagate.service.controllers.term import Term
from quotagate.service.informers.live_state import LiveState
from quotagate.service.install.switch import Switch
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import cancel
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from tests.support.cluster.objects import GATE
from tests.support.cluster.proxy import HANG
from tests.support.cluster.waiting import until

LANDING_SECONDS = 1.5


@pytest.fixture
async def releasing(cluster, proxy, client):
    """A leader whose first release has had no answer, and its state."""
    hanging = proxy.fail(HANG, "PATCH", "/pods/waits")
    cluster.pod("waits", spec={"schedulingGates": [{"name": GATE}]})
    metrics = Metrics()
    state = LiveState(client, Policy(), build_reader(Values()), Rules(), metrics)
    leadership = Leadership(
        *(client, state, metrics, Switch(client, "default"), "me@127.0.0.1:1"),
        lease_duration=600,
        upkeep=lambda _: [],
        new_term=lambda fenced: Term(fenced, state, metrics, condition_rate=1, jobs=()),
    )
    leadership.elector.landing_seconds = LANDING_SECONDS
    tasks = [asyncio.create_task(state.run(600)), asyncio.create_task(leadership.run())]
    await until(lambda: not hanging.remaining)
    yield leadership, state
    for task in tasks:
        await cancel(task)


async def test_the_next_term_lists_only_once_it_has_had_time_to_land(cluster, releasing):
    leadership, state = releasing
    catch_up, listed_at = state.catch_up, []
    state.catch_up = lambda: listed_at.append(time.monotonic()) or catch_up()

    ended_at = time.monotonic()
    state.fail("the term is to end")
    await until(lambda: leadership.deciding and not cluster.gated())
    assert listed_at[0] > ended_at + LANDING_SECONDS - 0.01


async def test_the_lease_is_freed_only_once_it_has_had_time_to_land(releasing, monkeypatch):
    leadership, _ = releasing
    monkeypatch.setattr("quotagate.service.controllers.term._LAST_WRITES_SECONDS", 0.01)
    handing_over = asyncio.create_task(leadership.hand_over())
    began_at = time.monotonic()
    await until(lambda: not leadership.elector.is_leading())
    assert time.monotonic() > began_at + LANDING_SECONDS - 0.01
    await handing_over
