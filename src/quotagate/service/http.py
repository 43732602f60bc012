"""The plain HTTP listener: probes and metrics, and whatever routes are added to `application`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from quotagate.service.addresses import Address, listening

# Says what is missing, or None if nothing is.
Check = Callable[[], str | None]


def application(registry: CollectorRegistry, *, ready: Check, serving: Check) -> web.Application:
    """/serving is for a readiness probe. /readyz cannot be: it waits for calls to arrive."""

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.router.add_get("/healthz", _probe(lambda: None))
    app.router.add_get("/readyz", _probe(ready))
    app.router.add_get("/serving", _probe(serving))
    app.router.add_get("/metrics", metrics)
    return app


def _probe(check: Check) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        missing = check()
        return web.Response(status=503 if missing else 200, text=f"{missing or 'ok'}\n")

    return answer


@asynccontextmanager
async def serve_http(app: web.Application, address: Address) -> AsyncIterator[None]:
    async with listening(web.AppRunner(app, access_log=None, shutdown_timeout=1), address):
        yield
