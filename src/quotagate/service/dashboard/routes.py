"""The dashboard's routes. They only read, and every replica serves them."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler

from quotagate.common.errors import InputError
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.service.dashboard.history import History
from quotagate.service.dashboard.overview import overview
from quotagate.service.dashboard.scope import Scope
from quotagate.service.dashboard.tree import Tree
from quotagate.service.dashboard.waiting import waiting
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.reports.debug import json_reply
from quotagate.status.evictions import by_workload, recent_evictions

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

_Answer = Callable[[web.Request], Awaitable[Json]]


class Dashboard:
    """`role` gives "leader", "follower" or "shadow"."""

    def __init__(
        self,
        client: Client,
        view: ClusterView,
        namespace: str,
        role: Callable[[], str],
        shadow_report: Callable[[], Json] | None = None,
    ) -> None:
        self._client = client
        self._view = view
        self._namespace = namespace
        self._role = role
        self._shadow_report = shadow_report
        self._tree = Tree(view)
        self._history = History(client, namespace)
        # However many people look, the webhook shares the event loop with one walk at a time.
        self._walking = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        static = {
            each.name: each.read_bytes() for each in (files(__package__) / "static").iterdir()
        }
        answers = {
            "overview": self._overview,
            "quotas": self._quotas,
            "quota": self._quota,
            "shadow": self._shadow,
            "waiting": self._waiting,
            "evictions": self._evictions,
            "usage": self._usage,
        }
        return [
            web.get("/", _file("index.html", static.pop("index.html"))),
            *(web.get(f"/dashboard/{name}", _file(name, body)) for name, body in static.items()),
            *(web.get(f"/dashboard/api/{name}", self._json(how)) for name, how in answers.items()),
        ]

    def _json(self, answer: _Answer) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            try:
                response = json_reply(await answer(request))
            except (KubeError, InputError) as error:
                response = json_reply({"message": str(error)}, 503)
            response.headers.update(_HEADERS)
            return response

        return handle

    async def _overview(self, _: web.Request) -> Json:
        async with self._walking:
            found = await overview(self._view)
        return found | {"role": self._role(), "current": self._view.current}

    async def _quotas(self, request: web.Request) -> Json:
        parent = request.query.get("parent", "")
        async with self._walking:
            return await self._tree.page(parent, _scope(request).search, _offset(request))

    async def _quota(self, request: web.Request) -> Json:
        async with self._walking:
            return {"quota": await self._tree.details(request.query.get("name", ""))}

    async def _waiting(self, request: web.Request) -> Json:
        async with self._walking:
            return await waiting(self._view, _scope(request), _offset(request), self._role())

    async def _evictions(self, request: web.Request) -> Json:
        found = await recent_evictions(self._client, self._namespace)
        has = partial(_scope(request).has, self._view.books.engine)
        return {
            "rows": by_workload([e for e in found if has(e.quota, e.pod, e.for_pod, e.workload)])
        }

    async def _shadow(self, request: web.Request) -> Json:
        if self._shadow_report is None:
            raise web.HTTPNotFound(text="this replica is not in shadow mode\n")
        report, has = self._shadow_report(), partial(_scope(request).has, self._view.books.engine)
        runtimes = report["runtimes"]
        differences = [d for d in runtimes["differences"] if has(d.quota, d.quota)]
        return report | {
            "findings": [f for f in report["findings"] if has(f.quota, f.name, f.for_pod)],
            "runtimes": runtimes | {"differences": differences},
        }

    async def _usage(self, request: web.Request) -> Json:
        return await self._history.of(request.query.get("quota", ""))


def _file(name: str, body: bytes) -> Handler:
    kind = _TYPES.get(PurePath(name).suffix, "text/plain")

    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

    return handle


def _scope(request: web.Request) -> Scope:
    return Scope(request.query.get("quota", ""), request.query.get("search", "").lower())


def _offset(request: web.Request) -> int:
    text = request.query.get("offset", "0")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(text="offset must be a whole number\n")
    return int(text)
