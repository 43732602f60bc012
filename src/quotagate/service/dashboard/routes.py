"""The dashboard's routes. They only read, and every replica serves them."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler

from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import add_to
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.service.dashboard.history import History
from quotagate.service.dashboard.scope import Scope
from quotagate.service.dashboard.tree import TreePages
from quotagate.service.dashboard.waiting import waiting
from quotagate.service.http import json_reply
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import paced
from quotagate.status.evictions import Evicted, by_workload, recent_evictions
from quotagate.status.queue import waiting_counts
from quotagate.status.totals import totals_of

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
        state: LiveState,
        namespace: str,
        role: Callable[[], str],
        shadow_report: Callable[[], Json] | None = None,
    ) -> None:
        self._client = client
        self._state = state
        self._namespace = namespace
        self._role = role
        self._shadow_report = shadow_report
        self._tree = TreePages(state)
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
        state = self._state
        async with self._walking:
            totals, counts = await paced(totals_of(state)), await paced(waiting_counts(state))
        return {
            "quotas": len(state.engine.quotas.keys() - RESERVED_QUOTAS),
            "nodes": len(state.nodes.by_name),
            "waiting": sum(counts.values()),
            "resources": [each._asdict() for each in totals],
            "role": self._role(),
            "current": state.current,
        }

    async def _quotas(self, request: web.Request) -> Json:
        parent, showing = (request.query.get(name, "") for name in ("parent", "showing"))
        async with self._walking:
            return await self._tree.page(parent, _scope(request).search, _offset(request), showing)

    async def _quota(self, request: web.Request) -> Json:
        async with self._walking:
            return {"quota": await self._tree.details(request.query.get("name", ""))}

    async def _waiting(self, request: web.Request) -> Json:
        async with self._walking:
            return await waiting(self._state, _scope(request), _offset(request), self._role())

    async def _evictions(self, request: web.Request) -> Json:
        found = await recent_evictions(self._client, self._namespace)
        scope, engine = _scope(request), self._state.engine

        def is_shown(each: Evicted) -> bool:
            """A quota's panel also has those who were evicted for it."""
            names = (each.pod, each.for_pod, each.workload, each.for_workload)
            return any(q and scope.has(engine, q, *names) for q in (each.quota, each.for_quota))

        return {"rows": by_workload(list(filter(is_shown, found)))}

    async def _shadow(self, request: web.Request) -> Json:
        if self._shadow_report is None:
            raise web.HTTPNotFound(text="this replica is not in shadow mode\n")
        report, scope, engine = self._shadow_report(), _scope(request), self._state.engine
        has, totals = partial(scope.has, engine), dict.fromkeys(report["totals"], 0)
        for quota, counts in report["totals_by_quota"].items():
            if scope.rest(engine, quota) is not None:
                add_to(totals, counts)
        runtimes = report["runtimes"]
        differences = [d for d in runtimes["differences"] if has(d.quota, d.quota)]
        return {
            "totals": totals,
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
