"""Small helpers for long-running tasks."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from quotagate.common.steps import Steps
from quotagate.kube.client import backoff
from quotagate.kube.errors import KubeError, NotLeading

log = logging.getLogger(__name__)

T = TypeVar("T")
Job = Callable[[], Coroutine[Any, Any, None]]

_TURN_SECONDS = 0.003


class Signal:
    """Wakes one waiting task. Several calls before it runs wake it once."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.notify = self._event.set

    async def wait(self, timeout: float | None = None) -> None:
        if timeout is None:
            await self._event.wait()
        else:
            timer = asyncio.get_running_loop().call_later(max(timeout, 0), self.notify)
            try:
                await self._event.wait()
            finally:
                timer.cancel()
        self._event.clear()


class Pacer:
    """Lets the event loop run every few milliseconds of a long piece of work."""

    def __init__(self) -> None:
        self._turn_ends = time.monotonic() + _TURN_SECONDS

    async def breathe(self) -> None:
        if time.monotonic() >= self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + _TURN_SECONDS


async def paced(steps: Steps[T]) -> T:
    """The result of work that yields wherever it may be paused."""
    pacer = Pacer()
    while True:
        try:
            next(steps)
        except StopIteration as done:
            result: T = done.value
            return result
        await pacer.breathe()


async def wait_until(condition: Callable[[], object], timeout: float | None = None) -> bool:
    """Poll for a condition that changes rarely. False if the time ran out."""
    if condition():
        return True
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
    return bool(condition())


async def persist(what: str, attempt: Callable[[], Awaitable[object]]) -> None:
    """Try until the API server agrees, and log each different failure once."""
    failures, last = 0, ""
    while True:
        try:
            await attempt()
            return
        except KubeError as error:
            if str(error) != last and not isinstance(error, NotLeading):
                log.warning("cannot %s, still trying: %s", what, error)
            failures, last = failures + 1, str(error)
            await asyncio.sleep(backoff(failures, error))


async def run_together(*jobs: Job) -> None:
    """Run until all are done. If one fails, the others are cancelled."""
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            group.create_task(job())


@contextmanager
def first_failure() -> Iterator[None]:
    """Raises what went wrong in a task, rather than the groups that have wrapped it."""
    try:
        yield
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


async def cancel(task: asyncio.Task[Any]) -> None:
    task.cancel()
    await asyncio.wait([task])
