import asyncio
from unittest.mock import Mock

from quotagate.service import memory
from quotagate.service.memory import Scales
from quotagate.service.tasks import cancel

BASE, AN_OBJECT = 300_000, 12


def test_a_cluster_that_grows_brings_on_no_full_collection():
    scales = Scales()
    for objects in (10, 1000, 50_000, 150_000, 20):
        assert not scales.is_swollen(BASE + AN_OBJECT * objects, objects)


def test_a_leak_brings_on_a_full_collection_and_a_leader_s_queue_does_not():
    scales, books = Scales(), AN_OBJECT * 150_000
    assert not scales.is_swollen(BASE + books, 150_000)
    assert not scales.is_swollen(int(2.6 * (BASE + books)), 150_000)
    assert scales.is_swollen(BASE + 4 * books, 150_000)


async def test_a_rebuild_brings_on_one_full_collection_once_the_cluster_is_listed(monkeypatch):
    monkeypatch.setattr(memory, "_PERIOD_SECONDS", 0)
    monkeypatch.setattr(memory, "_PERIODS_A_WEIGHING", 1)
    monkeypatch.setattr(memory, "gc", Mock(get_count=lambda: (0, 0, 0)))
    objects, rebuilds = Mock(return_value=10), Mock(return_value=0)
    collector = asyncio.create_task(memory.tame_collector(objects, rebuilds))
    collections = []
    for step in ((10, 0), (None, 1), (10, 1), (10, 1)):
        objects.return_value, rebuilds.return_value = step
        for _ in range(5):
            await asyncio.sleep(0)
        collections.append(memory.gc.unfreeze.call_count)
    await cancel(collector)
    assert collections == [1, 1, 2, 2]
