"""Reads and writes the usage records in a cluster."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable

from msgspec.structs import replace

from quotagate.kube.client import Client
from quotagate.kube.resources import CONFIG_MAPS
from quotagate.manifests.errors import InputError
from quotagate.service.usage import records
from quotagate.service.usage.records import INDEX, LABEL, REVISION, Index, LaterFormat, Stored
from quotagate.service.usage.sheets import DAY, Gap, Sheet, start_of


class Archive:
    """`load` comes first. A write fails with 409 if anybody has written since."""

    def __init__(self, client: Client, namespace: str, warn: Callable[[str], None]) -> None:
        self.index = Index(0)
        self._client = client
        self._namespace = namespace
        self._warn = warn
        self._version = ""

    async def load(self) -> bool:
        """False if nothing was ever recorded."""
        stored = await self._client.find(CONFIG_MAPS, INDEX, self._namespace)
        self.index = records.read_index(stored) if stored else Index(0)
        self._version = stored["metadata"]["resourceVersion"] if stored else ""
        return stored is not None

    async def day(self, day: str) -> Sheet:
        """If some of it is lost, what is left, with the whole day marked as unknown."""
        while where := self.index.days.get(day):
            sheet, problems = await self._read(where)
            if problems and await self.load() and self.index.days.get(day) != where:
                continue  # The leader has just replaced it.
            for problem in problems:
                self._warn(f"the usage of {day} is incomplete: {problem}")
                sheet.gaps = [Gap(start_of(day), min(start_of(day) + DAY, self.index.until))]
            return sheet
        return Sheet()

    async def days(self, first: str, last: str) -> AsyncIterator[tuple[str, Sheet]]:
        for day in sorted(self.index.days):
            if first <= day <= last:
                yield day, await self.day(day)

    async def earlier(self) -> Sheet:
        return (await self._read(self.index.earlier))[0] if self.index.earlier else Sheet()

    async def claim(self, now: int) -> None:
        """Void every write that is still under way, and clear away what such writes left."""
        index = self.index if self._version else Index(now)
        await self._commit(replace(index, revision=index.revision + 1))
        wanted = ",".join(["index", *(sheet.id for sheet in self.index.sheets)])
        labels = f"{LABEL},{LABEL} notin ({wanted}),{REVISION}<{self.index.revision + 1}"
        await self._delete_matching(labels)

    async def save(
        self, until: int, days: dict[str, Sheet], earlier: Sheet | None, keep_days: int
    ) -> None:
        """All of it or, unless only a reply was lost, none. After a failure, `claim` again."""
        before = self.index
        written = {day: await self._write(day, sheet) for day, sheet in days.items()}
        total = await self._write("earlier", earlier) if earlier else before.earlier
        index = Index(until, before.revision + 1, before.days | written, total)
        await self._commit(index.trimmed(keep_days))
        for sheet in (before.sheets | index.sheets) - self.index.sheets:
            for name in sheet.names:
                await self._client.delete(CONFIG_MAPS, name, self._namespace)

    async def erase(self) -> int:
        """Delete every record of this format. Returns how many ConfigMaps that was."""
        return await self._delete_matching(LABEL)

    async def _read(self, where: Stored) -> tuple[Sheet, list[str]]:
        sheet, problems = Sheet(), []
        for name in where.names:
            try:
                if stored := await self._client.find(CONFIG_MAPS, name, self._namespace):
                    records.read_part(stored, sheet)
                else:
                    problems.append(f"ConfigMap {self._namespace}/{name} is missing")
            except LaterFormat:
                raise
            except InputError as error:
                problems.append(str(error))
        return sheet, problems

    async def _write(self, title: str, sheet: Sheet) -> Stored:
        parts = await asyncio.to_thread(records.pack, sheet)
        where = Stored(f"{title}-{secrets.token_hex(4)}", len(parts), sum(map(len, parts)))
        for body in records.part_manifests(where, parts, self.index.revision + 1, self._namespace):
            await self._client.create(CONFIG_MAPS, body)
        return where

    async def _commit(self, index: Index) -> None:
        body = records.index_manifest(index, self._namespace)
        if self._version:
            body["metadata"]["resourceVersion"] = self._version
            stored = await self._client.replace(CONFIG_MAPS, body)
        else:
            stored = await self._client.create(CONFIG_MAPS, body)
        self.index, self._version = index, stored["metadata"]["resourceVersion"]

    async def _delete_matching(self, labels: str) -> int:
        found = self._client.items(CONFIG_MAPS, self._namespace, labels=labels)
        names = [
            each["metadata"]["name"]
            async for each in found
            if records.format_of(each) == records.VERSION
        ]
        return sum([await self._client.delete(CONFIG_MAPS, n, self._namespace) for n in names])
