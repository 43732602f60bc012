"""Stands in for a Service, which hands each new connection to one of its replicas."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import cycle

from quotagate.sandbox.processes import LOOPBACK


async def balance(port: int, replicas: Sequence[int]) -> asyncio.Server:
    turns = cycle(replicas)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(LOOPBACK, next(turns))
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    return await asyncio.start_server(relay, LOOPBACK, port)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
