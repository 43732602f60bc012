"""Keeps cluster-wide objects as we want them, whoever edits or deletes them."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from quotagate.api.crds import DEFINITIONS
from quotagate.api.own_objects import is_ours
from quotagate.kube.client import Client
from quotagate.kube.conflicts import create_if_absent
from quotagate.kube.objects import Json
from quotagate.kube.resources import (
    CRDS,
    Resource,
)
from quotagate.kube.watcher import Applied, Event, RelistDone, RelistStarted, Watcher
from quotagate.service.install.removal import remove_admission
from quotagate.service.install.switch import is_switched_off
from quotagate.service.tasks import Signal, persist, run_together

# Bounds the rate of writes while quotas are applied in bulk, or another controller fights us.
_PAUSE_SECONDS = 0.2


class _Kept(NamedTuple):
    resource: Resource
    name: str
    build: Callable[[], Json]
    last: bool
    signal: Signal
    written: asyncio.Event


class Reconciler:
    """Runs on the leader. `keep` adds an admission object; `refresh` asks for its body again."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        on_established: Callable[[Resource], None],
        on_missing: Callable[[], None],
    ) -> None:
        self._on_established = on_established
        self._on_missing = on_missing
        self._client = client
        self._namespace = namespace
        self._kept: list[_Kept] = []

    def keep(
        self, resource: Resource, name: str, build: Callable[[], Json], *, last: bool = False
    ) -> None:
        """With `last`, a term writes it only after all that are not."""
        self._kept.append(_Kept(resource, name, build, last, Signal(), asyncio.Event()))

    @property
    def all_written(self) -> bool:
        return all(kept.written.is_set() for kept in self._kept)

    def refresh(self) -> None:
        for kept in self._kept:
            kept.signal.notify()

    async def run(self) -> None:
        for kept in self._kept:
            kept.written.clear()
        await run_together(
            *(partial(self._keep_definition, resource) for resource in DEFINITIONS),
            *(partial(self._keep_object, kept) for kept in self._kept),
        )

    async def _keep_definition(self, resource: Resource) -> None:
        signal = Signal()

        def notice(event: Event[Json]) -> None:
            if not isinstance(event, Applied):
                signal.notify()
            elif is_established(event.object):
                self._on_established(resource)

        async def install() -> None:
            if not await is_switched_off(self._client, self._namespace):
                await install_definition(self._client, resource)

        async def follow() -> None:
            while True:
                await signal.wait()
                await persist(f"install the CRD {resource}", install)
                await asyncio.sleep(_PAUSE_SECONDS)

        await run_together(self._watcher(CRDS, str(resource), notice).run, follow)

    async def _keep_object(self, kept: _Kept) -> None:
        resource, name, build, last, signal, _ = kept
        seen: Json | None = None

        def notice(event: Event[Json]) -> None:
            nonlocal seen
            if not isinstance(event, RelistDone):
                seen = event.object if isinstance(event, Applied) else None
            if not isinstance(event, RelistStarted):
                if seen is None:
                    self._on_missing()
                signal.notify()

        async def write() -> None:
            # A new leader has a dozen of these to look at, and the lease to renew meanwhile.
            await watcher.wait_synced()
            if not _contains(seen, body := build()):
                await self._apply(resource, body)

        watcher = self._watcher(resource, name, notice)

        async def follow() -> None:
            for other in self._kept:
                if last and not other.last:
                    await other.written.wait()
            while True:
                await signal.wait()
                await persist(f"install the {resource.kind} {name}", write)
                kept.written.set()
                await asyncio.sleep(_PAUSE_SECONDS)

        await run_together(watcher.run, follow)

    async def _apply(self, resource: Resource, body: Json) -> None:
        """The marker is read afresh on both sides of the write, which may race with uninstall."""
        if await is_switched_off(self._client, self._namespace):
            return
        await self._client.apply(resource, body)
        if await is_switched_off(self._client, self._namespace):
            await remove_admission(self._client)

    def _watcher(
        self, resource: Resource, name: str, notice: Callable[[Event[Json]], None]
    ) -> Watcher[Json]:
        return Watcher(self._client, resource, Json, notice, fields=f"metadata.name={name}")


def _contains(stored: object, wanted: object) -> bool:
    """The API server adds its defaults to a map. It adds none to a selector."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        return all(
            stored.get(key) == value
            if key.endswith("Selector")
            else _contains(stored.get(key), value)
            for key, value in wanted.items()
        )
    if isinstance(stored, list) and isinstance(wanted, list):
        return len(stored) == len(wanted) and all(map(_contains, stored, wanted))
    return stored == wanted


async def install_definition(client: Client, resource: Resource) -> None:
    """Create the CRD if it is absent and update it if it is ours. Anyone else's stays as it is."""
    stored = await client.find(CRDS, str(resource))
    if stored is None:
        await create_if_absent(client, CRDS, DEFINITIONS[resource])
    elif is_ours(stored):
        await client.apply(CRDS, DEFINITIONS[resource])


def is_established(stored: Json) -> bool:
    conditions = stored.get("status", {}).get("conditions") or []
    return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)
