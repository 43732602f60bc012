"""The dashboard of a state that is filled by hand."""

import asyncio
import threading
import time
from contextlib import contextmanager

import msgspec
from aiohttp import web

from quotagate.sandbox.processes import LOOPBACK, free_port
from quotagate.service.dashboard.routes import Dashboard
from quotagate.status.evictions import KEY, NAME
from tests.support.states import empty_state


class Stored:
    """Of the ConfigMaps that the dashboard reads, there is only that of evictions."""

    def __init__(self, evicted):
        self._evictions = {"metadata": {}, "data": {KEY: msgspec.json.encode(evicted).decode()}}

    async def find(self, _, name, *__):
        return self._evictions if name == NAME else None

    async def batches(self, *_, **__):
        for page in ():
            yield page


def current_state(policy=None):
    state = empty_state(policy)
    state.current, state.time = True, time.time()
    return state


@contextmanager
def serving(state, role="leader", shadow_report=None, evicted=()):
    app, loop, port = web.Application(), asyncio.new_event_loop(), free_port()
    app.add_routes(Dashboard(Stored(evicted), state, "home", lambda: role, shadow_report).routes())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    runner = web.AppRunner(app)
    run(runner.setup())
    run(web.TCPSite(runner, LOOPBACK, port).start())
    yield f"http://{LOOPBACK}:{port}/"
    run(runner.cleanup())
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
