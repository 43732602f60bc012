"""Stands in for the Service: passes each connection to one of the replicas that listen."""

import asyncio
from contextlib import suppress

from quotagate.sandbox.processes import LOOPBACK, free_port


class Balancer:
    def __init__(self, random):
        self.port = free_port()
        self.ready = set()  # Ports.
        self._random = random

    async def run(self):
        async with asyncio.TaskGroup() as group:

            def accept(reader, writer):
                group.create_task(self._relay(reader, writer))

            server = await asyncio.start_server(accept, LOOPBACK, self.port)
            try:
                await asyncio.Event().wait()
            finally:
                server.close()

    async def _relay(self, reader, writer):
        try:
            with suppress(OSError, IndexError):
                port = self._random.choice(sorted(self.ready))
                from_replica, to_replica = await asyncio.open_connection(LOOPBACK, port)
                await asyncio.gather(_copy(reader, to_replica), _copy(from_replica, writer))
        finally:
            writer.close()


async def _copy(reader, writer):
    try:
        with suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)
    finally:
        writer.close()
