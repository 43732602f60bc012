"""Follows one kind of object: list in pages, then watch from that version, through any fault."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from enum import Enum, auto
from operator import attrgetter
from typing import Any, Generic, TypeAlias

import msgspec

from quotagate.kube.client import Client, backoff, selectors
from quotagate.kube.errors import ApiError, KubeError, Status, Unreachable
from quotagate.kube.objects import DECODE_ERRORS, Malformed, T, identify
from quotagate.kube.resources import Resource

log = logging.getLogger(__name__)

_ABSENT_POLL_SECONDS = 3
_THROTTLED_TRIES = 5
_SHORTEST_WATCH_SECONDS = 0.1


class Applied(msgspec.Struct, Generic[T], frozen=True):
    """The object is new, has changed, or was seen in a list."""

    object: T


class Deleted(msgspec.Struct, Generic[T], frozen=True):
    object: T


class RelistStarted(msgspec.Struct, frozen=True):
    """Every object follows. A list that breaks off starts over with another of these."""


class RelistDone(msgspec.Struct, frozen=True):
    """Whatever was not seen since the last RelistStarted is gone."""


Event: TypeAlias = Applied[T] | Deleted[T] | Malformed | RelistStarted | RelistDone


class State(Enum):
    LISTING = auto()
    WATCHING = auto()
    RESUMING = auto()  # The view is whole, and the next watch carries on from its version.
    ABSENT = auto()  # The cluster does not serve this kind, so the view is whole and empty.


class _Line(msgspec.Struct, Generic[T]):
    type: str
    object: T


_decode_raw = msgspec.json.Decoder(_Line[msgspec.Raw]).decode
_is_current = attrgetter("current")


class Watcher(Generic[T]):
    """Calls `handler` with each event, in order. An exception in it ends `run`.

    The server is asked to end each watch after `period` seconds. One that stays open a quarter
    longer has gone silent, and is replaced.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        into: type[T],
        handler: Callable[[Event[T]], None],
        *,
        namespace: str = "",
        fields: str = "",
        period: int = 20,
        page_size: int = 500,
    ) -> None:
        self.resource = resource
        self.state = State.LISTING
        self.error: KubeError | None = None  # Why the view is not being kept current, if so.
        # Synced, with no error. It is stored, since each admission asks it of every watcher.
        self.current = False
        self.absent_poll: float = _ABSENT_POLL_SECONDS
        # The answers to a list which mean that there is nothing to follow.
        self.absent_on: tuple[int, ...] = (404,)
        self._client = client
        self._into = into
        self._handler = handler
        self._namespace = namespace
        self._fields = fields or resource.fields
        self._period = period
        self._page_size = page_size
        line: Any = _Line
        self._decode: Callable[[bytes], _Line[T]] = msgspec.json.Decoder(line[into]).decode
        self._listed_version = ""
        self._last_line = b""
        self._failures = 0
        self._synced = asyncio.Event()
        self._relist_wanted = asyncio.Event()

    @property
    def synced(self) -> bool:
        """Whether the handler has had a whole list, with no other under way or due."""
        return self._synced.is_set()

    async def wait_synced(self) -> None:
        await self._synced.wait()

    @property
    def resource_version(self) -> str:
        """The version of the last event or list. Read on demand, so events need not pay for it."""
        if not self._last_line:
            return self._listed_version
        return identify(_decode_raw(self._last_line).object).resource_version

    def relist(self) -> None:
        """List again now: to repair a view, or because the kind's CRD was just installed."""
        self._relist_wanted.set()
        self._enter(self.state)

    async def run(self) -> None:
        """Follow the kind until cancelled."""
        while True:
            self._relist_wanted.clear()
            self._enter(State.LISTING)
            following = asyncio.create_task(self._follow())
            interrupted = asyncio.create_task(self._relist_wanted.wait())
            try:
                await asyncio.wait([following, interrupted], return_when=asyncio.FIRST_COMPLETED)
            finally:
                interrupted.cancel()
                following.cancel()
                await asyncio.wait([following])
            with suppress(asyncio.CancelledError):
                following.result()

    async def _follow(self) -> None:
        while True:
            try:
                self._enter(await self._step())
            except (ApiError, Unreachable) as error:
                await self._recover(error)

    async def _step(self) -> State:
        match self.state:
            case State.LISTING:
                return await self._list()
            case State.ABSENT:
                await asyncio.sleep(self.absent_poll)
                return await self._list()
            case State.WATCHING | State.RESUMING:
                return await self._watch()

    def _enter(self, state: State) -> None:
        self.state = state
        if state is State.LISTING or self._relist_wanted.is_set():
            self._synced.clear()
        else:
            self._synced.set()
        self._set_error(self.error)

    def _set_error(self, error: KubeError | None) -> None:
        self.error, self.current = error, error is None and self.synced

    async def _recover(self, error: KubeError) -> None:
        self._failures += 1
        if _needs_list(error):
            self._enter(State.LISTING)
        else:
            if _worth_a_warning(error, self.error, self._failures):
                log.warning("cannot follow %s, still trying: %s", self.resource, error)
            self._set_error(error)
            if self.state is State.WATCHING:
                self._enter(State.RESUMING)
        await asyncio.sleep(backoff(self._failures, error))

    async def _list(self) -> State:
        batches = self._client.batches(
            self.resource,
            self._into,
            self._namespace,
            fields=self._fields,
            page_size=self._page_size,
        )
        started = False
        try:
            async for batch in batches:
                if not started:
                    started = True
                    self._start_list(batch.resource_version)
                for item in batch.items:
                    self._handler(Applied(item))
                for malformed in batch.malformed:
                    self._handler(malformed)
        except ApiError as error:
            if error.status not in self.absent_on:
                raise
            if self.state is not State.ABSENT:
                self._start_list("")
                self._finish_list(State.ABSENT)
            self._set_error(None)
            return State.ABSENT
        self._finish_list(State.RESUMING)
        return State.RESUMING

    def _start_list(self, version: str) -> None:
        self._enter(State.LISTING)
        self._listed_version, self._last_line = version, b""
        self._handler(RelistStarted())

    def _finish_list(self, state: State) -> None:
        self._enter(state)
        self._handler(RelistDone())

    async def _watch(self) -> State:
        query = selectors(labels="", fields=self._fields) | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.resource_version,
            "timeoutSeconds": str(self._period),
        }
        path = self.resource.path(namespace=self._namespace)
        earliest_next = time.monotonic() + _SHORTEST_WATCH_SECONDS
        async with aclosing(self._client.stream(path, query, self._period * 1.25)) as stream:
            await anext(stream)
            self._set_error(None)
            self._enter(State.WATCHING)
            async for lines in stream:
                for line in lines:
                    self._dispatch(line)
                    self._failures = 0
        self._failures = 0
        # A server that is shutting down closes each watch at once.
        await asyncio.sleep(max(earliest_next - time.monotonic(), 0))
        return State.RESUMING

    def _dispatch(self, line: bytes) -> None:
        try:
            event = self._decode(line)
        except DECODE_ERRORS as error:
            self._dispatch_unusual(line, str(error))
            return
        if event.type == "MODIFIED" or event.type == "ADDED":
            self._last_line = line
            self._handler(Applied(event.object))
        elif event.type == "DELETED":
            self._last_line = line
            self._handler(Deleted(event.object))
        else:
            self._dispatch_unusual(line, "")

    def _dispatch_unusual(self, line: bytes, problem: str) -> None:
        """A bookmark, an error from the server, or an object that does not fit its type."""
        try:
            event = _decode_raw(line)
            if event.type == "ERROR":
                raise ApiError(msgspec.json.decode(event.object, type=Status))
            identity = identify(event.object)
        except DECODE_ERRORS as error:
            raise Unreachable(f"the watch of {self.resource} is garbled: {error}") from error
        self._last_line = line
        if event.type != "BOOKMARK":
            self._handler(Malformed(identity, problem, deleted=event.type == "DELETED"))


def all_current(watchers: Iterable[Watcher[Any]]) -> bool:
    return all(map(_is_current, watchers))


def _worth_a_warning(error: KubeError, previous: KubeError | None, failures: int) -> bool:
    """The first watches of a new CRD are always throttled, while its cache fills."""
    if error.status == 429:
        return failures == _THROTTLED_TRIES
    return previous is None


def _needs_list(error: KubeError) -> bool:
    """The kind is gone, or our version is forgotten or, after a restore of etcd, in the future."""
    return error.status in (404, 410) or "Too large resource version" in error.message
