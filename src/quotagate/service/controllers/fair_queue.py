"""Work that takes turns between quotas, so one quota's backlog never delays another's."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

from quotagate.service.tasks import run_together

T = TypeVar("T")


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._lanes: OrderedDict[str, deque[T]] = OrderedDict()
        self._stocked = asyncio.Event()
        self._in_hand = 0

    @property
    def backlogged(self) -> bool:
        """Whether any item waits for a worker."""
        return bool(self._lanes)

    @property
    def idle(self) -> bool:
        return not self._lanes and not self._in_hand

    def put(self, lane: str, item: T) -> None:
        self._lanes.setdefault(lane, deque()).append(item)
        self._stocked.set()

    def replace(self, lane: str, items: Iterable[T]) -> None:
        """The lane keeps its turn."""
        if fresh := deque(items):
            self._lanes[lane] = fresh
            self._stocked.set()
        else:
            self._lanes.pop(lane, None)

    async def serve(self, work: Callable[[T], Awaitable[None]], workers: int) -> None:
        async def worker() -> None:
            while True:
                item = await self._take()
                self._in_hand += 1
                try:
                    await work(item)
                finally:
                    self._in_hand -= 1

        await run_together(*[worker] * workers)

    async def _take(self) -> T:
        while not self._lanes:
            self._stocked.clear()
            await self._stocked.wait()
        lane, items = self._lanes.popitem(last=False)
        item = items.popleft()
        if items:
            self._lanes[lane] = items
        return item
