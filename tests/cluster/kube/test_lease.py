import asyncio
import math
from dataclasses import dataclass

import pytest

from quotagate.kube.client import connect
from quotagate.kube.lease import Elector, Succession
from quotagate.kube.resources import LEASES
from tests.support.cluster.proxy import HANG, LOST_REPLY
from tests.support.cluster.waiting import until, wait_for

SHORT = 2
# Far longer than a test waits, so that a takeover cannot be due to expiry.
LONG = 600


@dataclass
class Candidate:
    elector: Elector
    task: asyncio.Task
    changes: list


@pytest.fixture
async def campaign(cluster):
    candidates = []
    overlaps = []

    async def start(identity, duration, client=None):
        changes = []

        def on_change(succession):
            changes.append(succession)
            overlaps.append(sum(each.elector.is_leading() for each in candidates) > 1)

        elector = Elector(
            client or direct, "lock", "default", identity, on_change, duration=duration
        )
        candidates.append(Candidate(elector, asyncio.create_task(elector.run()), changes))
        await until(lambda: elector.holder)
        return candidates[-1]

    async with connect(source=cluster.plane.credentials) as direct:
        yield start
        for each in candidates:
            each.task.cancel()
        await asyncio.wait([each.task for each in candidates])
    assert not any(overlaps)


def lease(cluster):
    return cluster.get(LEASES, "lock")["spec"]


@pytest.mark.parametrize(("settled", "told"), [(True, "CLEAN"), (False, "UNCLEAN")])
async def test_a_leader_that_resigns_is_succeeded_at_once(campaign, settled, told):
    a, b = await campaign("a", LONG), await campaign("b", LONG)
    assert (a.elector.is_leading(), b.elector.is_leading()) == (True, False)
    await a.elector.resign(settled=settled)
    await until(b.elector.is_leading)
    await a.task
    assert (a.changes, b.changes) == ([Succession.FIRST, None], [Succession[told]])


async def test_a_follower_that_resigns_leaves_the_lease_alone(cluster, campaign):
    await campaign("a", LONG)
    await (await campaign("b", LONG)).elector.resign()
    assert lease(cluster)["holderIdentity"] == "a"


async def test_a_dead_leader_is_succeeded_when_its_lease_expires(campaign):
    a, b = await campaign("a", SHORT), await campaign("b", SHORT)
    a.task.cancel()
    await until(b.elector.is_leading)
    assert b.changes == [Succession.UNCLEAN]


async def test_a_restarted_leader_takes_its_own_lease_back_and_knows_that_it_crashed(campaign):
    first = await campaign("a", LONG)
    await first.elector.resign()
    second = await campaign("b", LONG)
    second.task.cancel()
    await asyncio.wait([second.task])
    again = await campaign("b", LONG)
    await until(again.elector.is_leading)
    assert (second.changes[0], again.changes) == (Succession.CLEAN, [Succession.UNCLEAN])


@pytest.mark.parametrize("fault", [503, HANG])
async def test_a_leader_that_cannot_renew_stops_before_its_successor_starts(
    campaign, proxy, client, fault
):
    a, b = await campaign("a", SHORT, client), await campaign("b", SHORT)
    proxy.silence_watches()
    proxy.fail(fault, times=math.inf)
    await until(b.elector.is_leading)
    assert a.changes == [Succession.FIRST, None]


async def test_a_frozen_leader_knows_on_waking_that_it_does_not_lead(campaign):
    a = await campaign("a", SHORT)
    # This wait blocks the event loop, as SIGSTOP would: no task gets to notice anything.
    wait_for(lambda: not a.elector.is_leading())
    await until(a.elector.is_leading)
    assert a.changes == [Succession.FIRST, None, Succession.UNCLEAN]


async def test_renewals_carry_one_term_through_a_lost_reply(campaign, proxy, client):
    a = await campaign("a", 5, client)
    proxy.fail(LOST_REPLY, "PUT", times=2)
    await until(lambda: sum(method == "PUT" for method, _ in proxy.requests) >= 4)
    assert a.changes == [Succession.FIRST]


async def test_deleting_the_lease_does_not_make_two_leaders(cluster, campaign):
    a, b = await campaign("a", LONG), await campaign("b", LONG)
    cluster.delete(LEASES, "lock")
    await until(lambda: cluster.get(LEASES, "lock"))
    assert lease(cluster)["holderIdentity"] == "a"
    assert (a.changes, b.changes) == ([Succession.FIRST], [])
