"""The plain HTTP listener: probes and metrics, and whatever routes are added to `application`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from itertools import chain

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from quotagate.common.encoding import to_json
from quotagate.service.addresses import Address, listening
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import Pacer

# Says what is missing, or None if nothing is.
Check = Callable[[], str | None]
# Gives further metrics, as pieces of Prometheus' text format.
Gauges = Callable[[], Awaitable[Iterable[bytes]]]


def application(
    metrics: Metrics,
    gauges: Gauges,
    *,
    ready: Check,
    serving: Check,
    installed: Check = lambda: None,
) -> web.Application:
    """/serving is for a readiness probe. /readyz cannot be: it waits for calls to arrive."""
    app = web.Application()
    app.router.add_get("/healthz", _probe(lambda: None))
    app.router.add_get("/readyz", _probe(ready))
    app.router.add_get("/serving", _probe(serving, installed))
    app.router.add_get("/metrics", _scrape(metrics, gauges))
    return app


def json_reply(value: object, status: int = 200) -> web.Response:
    body = to_json(value)
    return web.Response(body=body, status=status, content_type="application/json")


def _scrape(metrics: Metrics, gauges: Gauges) -> Handler:
    one_at_a_time = asyncio.Lock()

    async def answer(request: web.Request) -> web.StreamResponse:
        async with one_at_a_time:
            by_quota = await asyncio.to_thread(generate_latest, metrics.by_quota)
            pieces = chain([generate_latest(metrics.registry), by_quota], await gauges())
        response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        await response.prepare(request)
        pacer = Pacer()
        with suppress(ConnectionError):
            for piece in pieces:
                await response.write(piece)
                await pacer.breathe()
        return response

    return answer


def _probe(check: Check, installed: Check = lambda: None) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        missing = check() or (installed() if "installed" in request.query else None)
        return web.Response(status=503 if missing else 200, text=f"{missing or 'ok'}\n")

    return answer


def serve_http(app: web.Application, address: Address) -> AbstractAsyncContextManager[None]:
    return listening(web.AppRunner(app, access_log=None, shutdown_timeout=1), address)
