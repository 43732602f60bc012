"""A proxy on loopback, in front of the real API server, that injects faults."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from quotagate.sandbox.processes import LOOPBACK

LOST_REPLY = "lost reply"  # The request takes effect, and then the connection drops.
HANG = "hang"


@dataclass
class Fault:
    what: int | str
    method: str
    path: re.Pattern
    remaining: float
    retry_after: int | None


class Proxy:
    def __init__(self, plane):
        self.requests = []  # (method, path with query), in order of arrival.
        self.expired_watches = 0  # How often the API server itself has said 410.
        self.revoked = set()  # Tokens that get 401 at once; the API server would take ten seconds.
        self._plane = plane
        self._faults = []
        self._watches = set()
        self._silenced = set()

    async def start(self):
        connector = aiohttp.TCPConnector(limit=0, ssl=self._plane.access.tls)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        app = web.Application(client_max_size=16 << 20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, 0).start()
        self.url = f"http://{LOOPBACK}:{self._runner.addresses[0][1]}"
        config = json.loads(self._plane.serve_kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": self.url}
        self.kubeconfig = self._plane.supervisor.directory / "proxy.kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))

    async def close(self):
        await self._runner.cleanup()
        await self._session.close()

    def fail(self, what, method="", path="", *, times=1, retry_after=None):
        """Give a status, LOST_REPLY or HANG to the next requests whose URL contains `path`.

        `path` is text or a compiled pattern.
        """
        pattern = re.compile(re.escape(path)) if isinstance(path, str) else path
        fault = Fault(what, method, pattern, times, retry_after)
        self._faults.append(fault)
        return fault

    def heal(self):
        self._faults = []

    def silence_watches(self):
        """Watches that are open now stay open, and carry nothing more."""
        self._silenced |= self._watches

    def _take_fault(self, request):
        for fault in self._faults:
            matches = fault.method in ("", request.method) and fault.path.search(request.path_qs)
            if matches and fault.remaining > 0:
                fault.remaining -= 1
                return fault
        return None

    async def _handle(self, request):
        self.requests.append((request.method, request.path_qs))
        if request.headers.get("Authorization", "").removeprefix("Bearer ") in self.revoked:
            return web.Response(status=401, text="revoked token")
        fault = self._take_fault(request)
        if fault and fault.what == HANG:
            await asyncio.Event().wait()
        if fault and fault.what != LOST_REPLY:
            headers = {"Retry-After": str(fault.retry_after)} if fault.retry_after else {}
            return web.Response(status=fault.what, text="injected fault", headers=headers)
        with suppress(aiohttp.ClientError, ConnectionError):
            async with await self._forward(request) as upstream:
                if not fault:
                    return await self._relay(request, upstream)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _forward(self, request):
        passed = ("Authorization", "Content-Type", "Accept")
        return await self._session.request(
            request.method,
            self._plane.api.url + request.path_qs,
            data=await request.read(),
            headers={key: request.headers[key] for key in passed if key in request.headers},
        )

    async def _relay(self, request, upstream):
        passed = ("Content-Type", "Retry-After")
        headers = {key: upstream.headers[key] for key in passed if key in upstream.headers}
        response = web.StreamResponse(status=upstream.status, headers=headers)
        task = asyncio.current_task()
        if "watch" in request.query:
            self._watches.add(task)
        try:
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                if task not in self._silenced:
                    self.expired_watches += b'"code":410' in chunk
                    await response.write(chunk)
            if task in self._silenced:
                await asyncio.Event().wait()
            return response
        finally:
            self._watches.discard(task)
            self._silenced.discard(task)
