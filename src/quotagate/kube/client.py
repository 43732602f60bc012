"""Requests to the API server, with timeouts and bounded retries."""

import asyncio
import random
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import aiohttp
import msgspec

from quotagate.kube.credentials import CredentialSource, find_credentials
from quotagate.kube.errors import ApiError, KubeError, NotLeading, Unreachable, tolerating
from quotagate.kube.impersonation import MYSELF, Impersonation
from quotagate.kube.objects import DECODE_ERRORS, FIELD_MANAGER, Batch, Json, T, decode_page
from quotagate.kube.resources import PODS, Resource
from quotagate.kube.transport import Transport

_BATCH_SIZE = 50
_LONGEST_PAUSE = 10
# So many lines of a stream within so long make it busy.
_BUSY_LINES, _BUSY_SECONDS = 30, 0.15
_GATHER_SECONDS = 0.025
# A read this large may have left more behind, and waiting would only let the stream fall behind.
_GATHERED_BYTES = 2**16
_TRANSIENT = frozenset({429, 500, 502, 503, 504})


class Patch(StrEnum):
    STRATEGIC = "application/strategic-merge-patch+json"
    MERGE = "application/merge-patch+json"
    JSON = "application/json-patch+json"
    APPLY = "application/apply-patch+yaml"


def backoff(failures: int, error: KubeError) -> float:
    """Seconds to wait after so many failures in a row: growing, jittered, and never too soon."""
    own = min(0.1 * 2.0 ** min(failures - 1, 5), 2) * random.uniform(0.75, 1.25)
    return max(own, min(error.retry_after, _LONGEST_PAUSE))


@dataclass(frozen=True, slots=True)
class Client:
    """Objects go in as anything that msgspec encodes, and come back as dicts."""

    transport: Transport
    timeout: float = 40  # Longer than the API server itself allows a write.
    attempts: int = 5
    may_write: Callable[[], bool] | None = None

    @property
    def server(self) -> str:
        return self.transport.credentials.server

    @property
    def namespace(self) -> str:
        """The namespace of the kubeconfig's context, or the pod's own."""
        return self.transport.credentials.namespace

    def fenced(self, is_leading: Callable[[], bool]) -> "Client":
        """A client that asks `is_leading` before it sends any write, retries included."""
        return replace(self, may_write=is_leading)

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Json:
        return self._decode(await self.request("GET", resource.path(name, namespace)))

    async def find(self, resource: Resource, name: str, namespace: str = "") -> Json | None:
        with tolerating(404):
            return await self.get(resource, name, namespace)
        return None

    async def create(self, resource: Resource, body: Json, *, dry_run: bool = False) -> Json:
        """Create `body`. If a reply is lost, the retry of a named object gets AlreadyExists."""
        metadata = body["metadata"]
        reply = await self.request(
            "POST",
            resource.path(namespace=metadata.get("namespace", "")),
            _typed(resource, body),
            query=_dry_run(dry_run),
            # A second try under generateName could make a second object.
            retry_on=_is_transient if metadata.get("name") else _is_throttled,
        )
        return self._decode(reply)

    async def replace(self, resource: Resource, body: Json) -> Json:
        metadata = body["metadata"]
        path = resource.path(metadata["name"], metadata.get("namespace", ""))
        return self._decode(await self.request("PUT", path, _typed(resource, body)))

    async def patch(
        self,
        resource: Resource,
        name: str,
        namespace: str,
        body: object,
        kind: Patch = Patch.MERGE,
        *,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Json:
        """Returns the object as it is stored, which may lack a field that its CRD does not know."""
        query = {"fieldManager": FIELD_MANAGER} | _dry_run(dry_run)
        query |= {"force": "true"} if kind is Patch.APPLY else {}
        path = resource.path(name, namespace, subresource)
        reply = await self.request("PATCH", path, body, query=query, content_type=kind.value)
        return self._decode(reply)

    async def apply(self, resource: Resource, body: Json) -> Json:
        """Create or update by server-side apply, taking over any field that `body` sets."""
        name, namespace = body["metadata"]["name"], body["metadata"].get("namespace", "")
        return await self.patch(resource, name, namespace, _typed(resource, body), Patch.APPLY)

    async def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str = "",
        *,
        uid: str = "",
        grace_seconds: int | None = None,
    ) -> bool:
        """Delete an object, and its dependents after it. False if it was not there."""
        if not name:
            raise ValueError("a delete with no name would take the whole collection")
        options = _delete_options(uid, grace_seconds) | {"propagationPolicy": "Background"}
        with tolerating(404):
            await self.request("DELETE", resource.path(name, namespace), options)
            return True
        return False

    async def evict(
        self,
        name: str,
        namespace: str,
        uid: str,
        *,
        dry_run: bool = False,
        grace_seconds: int | None = None,
    ) -> None:
        """Evict exactly this pod.

        ApiError 429 means that a disruption budget forbids it (`causes` names the budget),
        404 that the pod is gone, and 409 that the name now belongs to another pod. If that pod is
        Pending, the API server takes ten seconds to say so.
        """
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": _delete_options(uid, grace_seconds),
        }
        await self.request(
            "POST",
            PODS.path(name, namespace, "eviction"),
            eviction,
            query=_dry_run(dry_run),
            retry_on=lambda error: _is_transient(error) and not _is_throttled(error),
        )

    async def batches(
        self,
        resource: Resource,
        into: type[T],
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        page_size: int = 500,
    ) -> AsyncGenerator[Batch[T]]:
        """List in pages, giving way to other tasks after each batch. There is at least one."""
        path = resource.path(namespace=namespace)
        query = selectors(labels, fields or resource.fields) | {"limit": str(page_size)}
        reply = await self.request("GET", path, query=query)
        while True:
            try:
                page, token = decode_page(reply, into)
            except DECODE_ERRORS as error:
                raise self._not_an_api_server(error) from error
            # The server makes the next page while this one is worked through.
            following = query | {"continue": token}
            ahead = (
                asyncio.create_task(self.request("GET", path, query=following)) if token else None
            )
            try:
                for start in range(0, len(page.items) or 1, _BATCH_SIZE):
                    items = page.items[start : start + _BATCH_SIZE]
                    yield Batch(items, [] if start else page.malformed, page.resource_version)
                    await asyncio.sleep(0)
                if ahead is None:
                    return
                reply = await ahead
            finally:
                if ahead and not ahead.cancel() and not ahead.cancelled():
                    # Marks a failure as seen, if the caller has stopped reading.
                    ahead.exception()

    async def items(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> AsyncGenerator[Json]:
        """Every object of a kind as a dict, one page in memory at a time."""
        async for batch in self.batches(resource, Json, namespace, labels=labels, fields=fields):
            for item in batch.items:
                yield item

    async def stream(
        self, path: str, query: Mapping[str, str], timeout: float
    ) -> AsyncGenerator[list[bytes]]:
        """The whole lines of a long response as they arrive, after an empty list once it opens.

        While they come thick and fast they are left to gather for a moment between reads: being
        woken for each costs more than all that is done with it.
        """
        await self.transport.refresh()
        async with self.transport.exchange("GET", path, query, timeout) as response:
            yield []
            partial, arrivals = b"", deque[float](maxlen=_BUSY_LINES)
            async for chunk in response.content.iter_any():
                lines = (partial + chunk).split(b"\n")
                partial = lines.pop()
                yield lines
                now = time.monotonic()
                arrivals.extend([now] * len(lines))
                busy = len(arrivals) == _BUSY_LINES and now - arrivals[0] < _BUSY_SECONDS
                if busy and len(chunk) < _GATHERED_BYTES:
                    await _leave_unread(response, _GATHER_SECONDS)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        retry_on: Callable[[KubeError], bool] | None = None,
    ) -> bytes:
        """Any request, with its reply left undecoded."""
        data = None if body is None else msgspec.json.encode(body)
        failures = 0
        while True:
            await self.transport.refresh()
            if method != "GET" and self.may_write and not self.may_write():
                raise NotLeading(f"{method} {path} was not sent: this replica does not lead")
            try:
                async with self.transport.exchange(
                    method, path, query, self.timeout, data, content_type, self.may_write
                ) as response:
                    return await response.read()
            except (ApiError, Unreachable) as error:
                failures += 1
                # One more try after a 401 goes out under reloaded credentials.
                expired = failures == 1 and error.status == 401
                if failures >= self.attempts or not (expired or (retry_on or _is_transient)(error)):
                    raise
                await asyncio.sleep(backoff(failures, error))

    def _decode(self, reply: bytes) -> Json:
        try:
            return msgspec.json.decode(reply, type=Json)
        except DECODE_ERRORS as error:
            raise self._not_an_api_server(error) from error

    def _not_an_api_server(self, error: Exception) -> Unreachable:
        return Unreachable(f"{self.server} did not answer as an API server: {error}")


@asynccontextmanager
async def connect(
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    acting_as: Impersonation = MYSELF,
    *,
    source: CredentialSource | None = None,
) -> AsyncIterator[Client]:
    """A client for the cluster that kubectl would use. Nothing is sent until it is asked to."""
    source = source or find_credentials(kubeconfig, context, acting_as)
    transport = Transport(source, await source.load())
    try:
        yield Client(transport)
    finally:
        await transport.close()


async def _leave_unread(response: aiohttp.ClientResponse, seconds: float) -> None:
    transport = response.connection and response.connection.transport
    if transport:
        transport.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            if not transport.is_closing():
                transport.resume_reading()


def selectors(labels: str, fields: str) -> dict[str, str]:
    given = {"labelSelector": labels, "fieldSelector": fields}
    return {key: value for key, value in given.items() if value}


def _is_transient(error: KubeError) -> bool:
    return not isinstance(error, ApiError) or error.status in _TRANSIENT


def _is_throttled(error: KubeError) -> bool:
    return error.status == 429


def _typed(resource: Resource, body: Json) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind} | body


def _dry_run(wanted: bool) -> dict[str, str]:
    return {"dryRun": "All"} if wanted else {}


def _delete_options(uid: str, grace_seconds: int | None) -> Json:
    options: Json = {"preconditions": {"uid": uid}} if uid else {}
    if grace_seconds is not None:
        options["gracePeriodSeconds"] = grace_seconds
    return options
