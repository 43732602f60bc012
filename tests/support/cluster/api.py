"""The project's own client, made blocking."""

import asyncio
import threading
from contextlib import AsyncExitStack

from quotagate.kube.client import connect


class Api:
    def __init__(self, credentials):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        self.client = self.run(self._stack.enter_async_context(connect(source=credentials)))

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def run_all(self, coroutines, *, at_once=16, return_exceptions=False):
        async def gather():
            slots = asyncio.Semaphore(at_once)

            async def limited(coroutine):
                async with slots:
                    return await coroutine

            return await asyncio.gather(*map(limited, coroutines), return_exceptions=True)

        results = self.run(gather())
        for result in results:
            if isinstance(result, BaseException) and not return_exceptions:
                raise result
        return results

    async def collect(self, resource, namespace="", **selectors):
        return [item async for item in self.client.items(resource, namespace, **selectors)]

    def close(self):
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
