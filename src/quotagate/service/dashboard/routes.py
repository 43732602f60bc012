"""The dashboard's routes. They only read, and every replica serves them."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler

from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.manifests.errors import InputError
from quotagate.service.dashboard import tree
from quotagate.service.dashboard.evictions import recent_evictions
from quotagate.service.dashboard.history import History
from quotagate.service.reports.debug import json_reply
from quotagate.service.view.cluster import ClusterView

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
        self, client: Client, view: ClusterView, namespace: str, role: Callable[[], str]
    ) -> None:
        self._client = client
        self._view = view
        self._namespace = namespace
        self._role = role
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
            found = await tree.overview(self._view)
        return found | {"role": self._role(), "current": self._view.current}

    async def _quotas(self, request: web.Request) -> Json:
        parent, search = request.query.get("parent", ""), request.query.get("search", "")
        async with self._walking:
            return await tree.quotas(self._view, parent, search, _offset(request))

    async def _waiting(self, request: web.Request) -> Json:
        search, deciding = request.query.get("search", ""), self._role() != "follower"
        async with self._walking:
            return await tree.waiting(self._view, search, _offset(request), deciding=deciding)

    async def _evictions(self, _: web.Request) -> Json:
        return {"rows": await recent_evictions(self._client, self._namespace)}

    async def _usage(self, request: web.Request) -> Json:
        return await self._history.of(request.query.get("quota", ""))


def _file(name: str, body: bytes) -> Handler:
    kind = _TYPES.get(PurePath(name).suffix, "text/plain")

    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

    return handle


def _offset(request: web.Request) -> int:
    text = request.query.get("offset", "0")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(text="offset must be a whole number\n")
    return int(text)
