import asyncio
from types import SimpleNamespace

from quotagate.common.listeners import Listeners
from quotagate.engine.model.decisions import Cause, Evict, Leaver
from quotagate.engine.model.objects import Pod
from quotagate.service.controllers.recent_evictions import keep_evictions
from quotagate.service.tasks import cancel
from quotagate.status.evictions import Evicted, by_workload
from tests.support.states import empty_state


class OneConfigMap:
    stored = None

    async def find(self, *_):
        return self.stored

    async def apply(self, _, body):
        self.stored = body


def test_an_eviction_is_saved_with_no_delay_in_which_a_crash_would_lose_it():
    client, listeners = OneConfigMap(), Listeners()
    evictions = SimpleNamespace(listeners=listeners)
    term = SimpleNamespace(client=client, evictions=evictions, last_writes=[], state=empty_state())

    async def evict_and_crash():
        task = asyncio.create_task(keep_evictions("home", term))
        await asyncio.sleep(0)
        leaver = Leaver(Pod("uid", "ml", "train", {}, {}), "vision")
        listeners.tell(*Evict((leaver,), Cause.RECLAIMED, "").per_pod())
        await asyncio.sleep(0)
        await cancel(task)

    asyncio.run(evict_and_crash())
    assert "ml/train" in client.stored["data"]["evictions.json"]


def test_the_pods_that_a_job_lost_together_share_a_row():
    def evicted(at, pod, workload):
        return Evicted(at, pod, "vision", "Reclaimed", "", None, workload)

    lost = [evicted(100, "a-1", "Job a"), evicted(99, "bare", None), evicted(99, "a-2", "Job a")]
    rows = by_workload([*lost, evicted(99, "other", None), evicted(5, "a-0", "Job a")])
    assert [(row["workload"], row["count"]) for row in rows] == [
        *(("Job a", 2), (None, 1), (None, 1), ("Job a", 1))
    ]
