import asyncio

from quotagate.service.controllers.fair_queue import FairQueue
from quotagate.service.tasks import cancel, wait_until


async def drain(queue, workers):
    done, running, most = [], set(), 0

    async def work(item):
        nonlocal most
        running.add(item)
        most = max(most, len(running))
        await asyncio.sleep(0)
        running.remove(item)
        done.append(item)

    serving = asyncio.create_task(queue.serve(work, workers))
    assert await wait_until(lambda: queue.idle, 10)
    await cancel(serving)
    return done, most


async def test_a_backlog_in_one_lane_does_not_delay_another():
    queue = FairQueue()
    for number in range(1000):
        queue.put("busy", number)
    queue.put("quiet", "mine")
    done, most = await drain(queue, 4)
    assert done.index("mine") == 1
    assert [item for item in done if item != "mine"] == list(range(1000))
    assert most == 4


async def test_a_lane_that_is_replaced_keeps_its_turn():
    queue = FairQueue()
    for lane in "abc":
        queue.put(lane, lane)
    queue.replace("a", ["new"])
    queue.replace("b", [])
    assert await drain(queue, 1) == (["new", "c"], 1)
