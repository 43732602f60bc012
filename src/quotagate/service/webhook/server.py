"""The HTTPS listener that the API server calls. Every pod pays for what is done here."""

import ssl
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import cache

import msgspec
from aiohttp import web

from quotagate.common.errors import InputError
from quotagate.kube.objects import DECODE_ERRORS, Json
from quotagate.service.addresses import Address, listening
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import wait_until
from quotagate.service.webhook.review import PASSED, Call, Review, Verdict, encode_reply

# The API server takes objects of up to 3 MiB, and the review of an update holds two.
MOST_BODY_BYTES = 8 * 2**20
FORWARDED = "Quotagate-Forwarded"

# Returns the review's UID with the verdict.
Reviewer = Callable[[Call], Awaitable[tuple[str, Verdict]]]

_JSON = {"Content-Type": "application/json"}
# Longer than the API server keeps an idle connection, so we never close one that it is reusing.
_KEEP_ALIVE_SECONDS = 600
_QUIET_SECONDS = 1
_LONGEST_DRAIN_SECONDS = 10


class WebhookServer:
    def __init__(
        self,
        reviewers: Mapping[str, Reviewer],
        metrics: Metrics,
        is_off: Callable[[], bool],
        is_genuine: Callable[[str, bool], bool],
        other_leader: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._other_leader = other_leader
        self._is_genuine = is_genuine
        self._reviewers = reviewers
        self._is_off = is_off
        self._latency = cache(metrics.webhook_seconds.labels)
        self._draining = False
        self._last_call = 0.0

    def listen(
        self, address: Address, tls: ssl.SSLContext | None
    ) -> AbstractAsyncContextManager[None]:
        server = web.Server(
            self._handle,
            access_log=None,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
            auto_decompress=False,
        )
        return listening(web.ServerRunner(server, shutdown_timeout=5), address, tls)

    def turn_callers_away(self) -> None:
        """Close each connection after its answer, so that the next call finds another replica."""
        self._draining = True

    async def drain(self) -> None:
        """Go on answering until the calls have stopped."""
        self._last_call = time.monotonic()
        await wait_until(
            lambda: time.monotonic() - self._last_call > _QUIET_SECONDS, _LONGEST_DRAIN_SECONDS
        )

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        started = self._last_call = time.monotonic()
        path, _, phrase = request.path.rpartition("/")
        reviewer = self._reviewers.get(path)
        if reviewer is None or request.method != "POST":
            return web.Response(status=404, text="this port takes only admission reviews\n")
        try:
            body = await _read(request)
        except ConnectionError:
            return web.Response(status=400, text="the caller hung up\n")
        if body is None:
            return web.Response(status=413, text=f"the limit is {MOST_BODY_BYTES} bytes\n")
        if self._is_off():
            reviewer = _pass_all
        forwarded = FORWARDED in request.headers
        call = Call(request.rel_url.raw_path, body, forwarded, self._is_genuine(phrase, forwarded))
        try:
            uid, verdict = await reviewer(call)
        except (*DECODE_ERRORS, InputError) as error:
            return web.Response(status=400, text=f"not an admission review: {error}\n")
        response = web.Response(body=encode_reply(uid, verdict), headers=_JSON)
        # The API server reuses the connections that stay open, so its calls gather at the leader,
        # which alone can spare a pod the gate.
        if self._draining or self._other_leader():
            response.force_close()
        self._latency(path[1:], verdict.outcome).observe(time.monotonic() - started)
        return response


async def _pass_all(call: Call) -> tuple[str, Verdict]:
    return msgspec.json.decode(call.body, type=Review[Json]).request.uid, PASSED


async def _read(request: web.BaseRequest) -> bytes | None:
    """The body, or None as soon as it is known to be too long."""
    if (request.content_length or 0) > MOST_BODY_BYTES:
        return None
    chunks, size = [], 0
    while chunk := await request.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > MOST_BODY_BYTES:
            return None
    return b"".join(chunks)
