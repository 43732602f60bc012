"""Marks an owner as stopped before its pod goes, so that the pod which replaces that one waits."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from quotagate.api import keys
from quotagate.api.objects import PodObject, typed
from quotagate.engine.model.decisions import PodEviction
from quotagate.kube.client import Client
from quotagate.kube.conflicts import rewrite
from quotagate.kube.errors import ApiError, KubeError
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import PODS
from quotagate.service.controllers.events import Events
from quotagate.service.controllers.eviction.suspension_trials import WILL_NOT_CHANGE
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import wait_until
from quotagate.state.store import identity_of
from quotagate.workloads.kinds.table import resource
from quotagate.workloads.model import Owner
from quotagate.workloads.owners import controller_of
from quotagate.workloads.stops import advice, is_marked, marking, unmarking
from quotagate.workloads.suspension import is_suspended
from quotagate.workloads.targets import Target, targets_of

log = logging.getLogger(__name__)

_WATCH_SECONDS = 5
_PERIOD_SECONDS = 1


class Stops:
    def __init__(self, client: Client, state: LiveState, events: Events) -> None:
        self._client, self._state, self._events = client, state, events

    async def mark(self, eviction: PodEviction) -> None:
        """Raises KubeError, and the pod must then stay. It goes if no mark can ever be made."""
        owners = self._state.workloads.owners_of(eviction.pod.uid)
        targets = targets_of(eviction.pod, owners)
        if not targets:
            await self._say_it_cannot_last(eviction, "its kind is not in workload-kinds")
        try:
            for target in targets:
                if stored := await self._write(target, owners, eviction):
                    await self._wait_for_watch(target, identity_of(stored))
                    return
        except ApiError as error:
            if error.status not in WILL_NOT_CHANGE:
                raise
            await self._say_it_cannot_last(eviction, str(error))

    async def _write(
        self, target: Target, owners: Sequence[Owner], eviction: PodEviction
    ) -> Json | None:
        """The owner as it then stands, or None if it is gone."""
        found: list[Json] = []

        def patch_for(stored: Json) -> Json | None:
            found.append(stored)
            is_another = owners and stored["metadata"]["uid"] != owners[-1].uid
            is_halted = owners and is_suspended(stored, owners[-1].kind.suspend or "")
            if is_another or is_halted or is_marked(stored):
                return None
            return marking(stored, eviction.cause.value)

        where = (target.resource, target.name, target.namespace)
        if (stored := await rewrite(self._client, *where, patch_for)) is None:
            return found[-1] if found else None
        message = (
            f"Stopped by quotagate. Its new pods wait: {advice(target)}. "
            f"Pod {eviction.pod.name}: {eviction.message_for(target.namespace)}"
        )
        self._events.emit(target.resource, identity_of(stored), eviction.cause, message)
        return stored

    async def _wait_for_watch(self, target: Target, written: Identity) -> None:
        """For the version, not the mark: who removes that at once must not keep the pod by it."""
        informer = self._state.informers[target.resource]
        key = informer.store.key(written)

        def is_shown() -> bool:
            return int(informer.version_of(key) or 0) >= int(written.resource_version)

        if not await wait_until(lambda: informer.is_refused or is_shown(), _WATCH_SECONDS):
            raise KubeError(f"the watch has yet to show {keys.STOPPED} on {target.title}")

    async def _say_it_cannot_last(self, eviction: PodEviction, why: str) -> None:
        pod = eviction.pod
        with suppress(KubeError):
            stored = typed(await self._client.get(PODS, pod.name, pod.namespace), PodObject)
            if owner := controller_of(stored.metadata):
                message = (
                    f"Pod {pod.name} is stopped, but a pod that replaces it queues like any new "
                    f"pod. quotagate cannot mark its owner as stopped: {why}"
                )
                subject = Identity(owner.name, pod.namespace, owner.uid)
                kind = resource(owner.api_version, owner.kind)
                self._events.emit(kind, subject, eviction.cause, message)
                log.warning("%s", message, extra={"pod": pod.key})

    async def run(self) -> None:
        """Removes the marks that have done their work, and would do harm later."""
        state = self._state
        while True:
            spent = [each for store in state.owners for each in store.spent_stops.values()]
            for target in (*spent, *state.plain_owners.spent_stops()):
                try:
                    where = (target.resource, target.name, target.namespace)
                    await rewrite(self._client, *where, unmarking)
                except KubeError as error:
                    log.debug("cannot remove %s from %s: %s", keys.STOPPED, target.title, error)
            await asyncio.sleep(_PERIOD_SECONDS)
