"""The leader's job: keep each namespace's copy of its own quotas' usage current."""

import asyncio
import base64
import logging
from collections import defaultdict
from itertools import count

from quotagate.api.own_objects import MY_USAGE
from quotagate.common.errors import InputError
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.policies.budgets import DAY
from quotagate.service.controllers.tenants.copies import Copies
from quotagate.service.controllers.tenants.tenancy import Tenancy
from quotagate.service.tasks import persist
from quotagate.usage import records
from quotagate.usage.daily import OTHERS, Holder, Sheet, day_of, start_of
from quotagate.usage.records import Stored
from quotagate.usage.store import Archive
from quotagate.usage.tenant_copy import DAYS, QUOTAS, SINCE, UNTIL

log = logging.getLogger(__name__)

_MOST_BYTES = 512 * 2**10
# Each round of copies costs the API server a write for every namespace that has pods.
_SAVES_A_COPY = 5

# The parts of one day's sheet.
_Packed = list[bytes]


class UsageCopies:
    """A stored sheet never changes, so it is read again only when the tenancy does."""

    def __init__(self, client: Client, home: str, tenancy: Tenancy, interval: float) -> None:
        self._archive = Archive(client, home, log.debug)
        self._copies = Copies(client, MY_USAGE)
        self._tenancy = tenancy
        self._interval = interval
        self._owners: dict[str, list[str]] = {}
        self._days: dict[str, tuple[Stored, dict[str, _Packed]]] = {}

    async def run(self) -> None:
        await persist("list the tenants' copies of their usage", self._copies.stored)
        for save in count():
            try:
                await self._copy(everybody=save % _SAVES_A_COPY == 0)
            except (KubeError, InputError) as error:
                # The recorder reads the same objects, and has warned of it.
                log.debug("cannot copy usage for tenants: %s", error)
            await asyncio.sleep(self._interval)

    async def _copy(self, *, everybody: bool) -> None:
        """A namespace whose quotas have changed, or that has no copy yet, does not wait."""
        if not await self._archive.load():
            return
        owners = {each: self._tenancy.quotas_of(each) for each in self._tenancy.namespaces}
        due = {each for each in owners if everybody or owners[each] != self._owners.get(each)}
        due |= self._copies.overdue() & owners.keys()
        if owners != self._owners:
            self._owners, self._days = owners, {}
        index = self._archive.index.trimmed(DAYS)
        self._days = {day: cut for day, cut in self._days.items() if day in index.days}
        if owners:
            for day, where in index.days.items():
                if day not in self._days or self._days[day][0] != where:
                    sheet = await self._archive.day(day)
                    self._days[day] = where, await asyncio.to_thread(_cut, sheet, owners)
        for namespace in sorted(due):
            parts, since = self._parts(namespace)
            data = {UNTIL: str(index.until), SINCE: since, QUOTAS: "\n".join(owners[namespace])}
            digest = hash((data[QUOTAS], *parts.items()))
            await self._copies.write(namespace, {"data": data, "binaryData": parts}, digest)
            await asyncio.sleep(0)
        await self._copies.keep_only(set(owners))

    def _parts(self, namespace: str) -> tuple[dict[str, str], str]:
        """The newest days that fit and, if that is not all, the first of them."""
        parts, size = dict[str, str](), 0
        for day in sorted(self._days, reverse=True):
            packed = self._days[day][1].get(namespace, [])
            if (size := size + sum(map(len, packed))) > _MOST_BYTES:
                return parts, day_of(start_of(day) + DAY)
            for number, part in enumerate(packed):
                parts[f"{day}.{number}.json.gz"] = base64.b64encode(part).decode()
        return parts, ""


def _cut(sheet: Sheet, owners: dict[str, list[str]]) -> dict[str, _Packed]:
    namespaces = defaultdict(list)
    for namespace, quotas in owners.items():
        for quota in quotas:
            namespaces[quota].append(namespace)
    sheets = defaultdict[str, Sheet](lambda: Sheet(gaps=sheet.gaps, flavors=sheet.flavors))
    for path, usage in sheet.lines.items():
        for namespace in {each for quota in path for each in namespaces.get(quota, ())}:
            sheets[namespace].lines[path] = usage
            for holder, held in sheet.holders.get(path, {}).items():
                # Who else shares its quota is not a tenant's to know.
                shown = holder if holder.namespace == namespace else Holder(OTHERS, OTHERS)
                sheets[namespace].add_stored(path, shown, held)
    return {namespace: records.pack(own) for namespace, own in sheets.items()}
