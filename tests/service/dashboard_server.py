"""The dashboard of an engine that is filled by hand."""

import asyncio
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from aiohttp import web

from quotagate.sandbox.processes import LOOPBACK, free_port
from quotagate.service.dashboard.routes import Dashboard


class NothingStored:
    async def find(self, *_):
        return None

    async def batches(self, *_, **__):
        for page in ():
            yield page


@contextmanager
def serving(engine, role="leader", shadow_report=None, rulings=None):
    state = SimpleNamespace(
        owners=SimpleNamespace(top=lambda _: None),
        terms=SimpleNamespace(rulings=rulings or {}),
        quotas=SimpleNamespace(settler=SimpleNamespace(problems={})),
        books=SimpleNamespace(engine=engine),
        current=True,
        quota_names=lambda: set(engine.quotas),
    )
    app, loop, port = web.Application(), asyncio.new_event_loop(), free_port()
    app.add_routes(Dashboard(NothingStored(), state, "home", lambda: role, shadow_report).routes())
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
