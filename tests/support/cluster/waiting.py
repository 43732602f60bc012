"""Waiting for a condition, never for a time."""

import asyncio
import inspect
import pprint
import time

import pytest

TIMEOUT = 30
_ANYTHING_TRUE = object()


def wait_for(read, equals=_ANYTHING_TRUE, *, timeout=TIMEOUT):
    """Call `read` until it gives `equals` or, without that, anything true; return that value.

    An assertion that fails inside `read` counts as "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            seen = read()
            if seen if equals is _ANYTHING_TRUE else seen == equals:
                return seen
        except AssertionError as error:
            seen = error
        if time.monotonic() > deadline:
            wanted = "something true" if equals is _ANYTHING_TRUE else pprint.pformat(equals)
            pytest.fail(
                f"after {timeout} s: {_source(read)}\n"
                f"wanted: {wanted}\nlast saw: {pprint.pformat(seen)[:3000]}"
            )
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)


async def until(condition, timeout=TIMEOUT):
    """The same for a test that runs an event loop."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"after {timeout} s: {_source(condition)}")
        await asyncio.sleep(0.01)


def _source(function):
    try:
        return inspect.getsource(function).strip()
    except (OSError, TypeError):
        return repr(function)


def wait_for_the_next_second():
    """Stored times have whole seconds, so only then is what follows later than what came before."""
    second = int(time.time())
    wait_for(lambda: int(time.time()) > second)
