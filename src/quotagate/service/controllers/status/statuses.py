"""Keeps the status of quotas and PodGroups current, writing only what differs."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from quotagate.api.quotas.status import remarks_patch, status_patch
from quotagate.engine.model.decisions import GangFigures
from quotagate.engine.model.objects import ROOT_QUOTA
from quotagate.engine.model.wording import instant
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError, NotLeading
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import ELASTIC_QUOTAS, POD_GROUPS, Resource
from quotagate.service import clock
from quotagate.service.controllers.status.allowance import Allowance
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import Pacer

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.4
_AT_ONCE = 4
_RETRY_SECONDS = 5


class Update(NamedTuple):
    resource: Resource
    identity: Identity
    patch: Json
    # Its CRD is ours, and known to have a status subresource.
    status_only: bool = False


class StatusWriter:
    """Objects are marked as they change, and looked at only when their turn comes."""

    def __init__(
        self,
        client: Client,
        state: LiveState,
        update: Callable[[LiveState, str], Update | None],
        observe: Callable[[float], None] = lambda _: None,
    ) -> None:
        self._observe = observe
        self._client = client
        self._state = state
        self._update = update
        # Longest marked first.
        self._marked: dict[str, None] = {}
        self._failing: dict[str, str] = {}

    def mark(self, key: str) -> None:
        self._marked[key] = None

    def mark_all(self, keys: Iterable[str]) -> None:
        self._marked.update(dict.fromkeys(keys))

    async def run(self) -> None:
        allowance = Allowance(time.monotonic(), self._state.pods.events)
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            turn, pacer = list(reversed(self._marked)), Pacer()
            while allowed := allowance.available(time.monotonic(), self._state.pods.events):
                updates = await self._take(turn, min(allowed, _AT_ONCE), pacer)
                if not updates:
                    break
                allowance.spend(len(updates))
                await asyncio.gather(*(self._write(*each) for each in updates.items()))

    async def _take(self, turn: list[str], most: float, pacer: Pacer) -> dict[str, Update]:
        updates: dict[str, Update] = {}
        while turn and len(updates) < most and self._state.current:
            key = turn.pop()
            del self._marked[key]
            if update := self._update(self._state, key):
                updates[key] = update
            await pacer.breathe()
        return updates

    async def _write(self, key: str, update: Update) -> None:
        try:
            started = time.monotonic()
            await _send(self._client, update)
            self._observe(time.monotonic() - started)
            self._failing.pop(key, None)
        except KubeError as error:
            if isinstance(error, NotLeading) or error.status == 404:
                return
            if self._failing.get(key) != str(error):
                log.warning(
                    "cannot write the status of %s %s: %s", update.resource.kind, key, error
                )
            self._failing[key] = str(error)
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.mark, key)


async def _send(client: Client, update: Update) -> None:
    """One write, or two under a CRD that has a status subresource."""
    resource, identity, patch, status_only = update
    where, same = (resource, identity.name, identity.namespace), {"uid": identity.uid}
    body = patch | {"metadata": patch.get("metadata", {}) | same}
    stored = {} if status_only else await client.patch(*where, body)
    if "status" in patch and not _shows(stored.get("status"), patch["status"]):
        status = {"metadata": same, "status": patch["status"]}
        await client.patch(*where, status, subresource="status")


def _shows(stored: object, patch: object) -> bool:
    if not isinstance(patch, dict):
        return stored == patch
    found = stored if isinstance(stored, dict) else {}
    return all(_shows(found.get(key), value) for key, value in patch.items())


def quota_update(state: LiveState, name: str) -> Update | None:
    stored = state.quotas.stored(name)
    if stored is None or name == ROOT_QUOTA:
        return None
    figures = state.engine.figures(name)
    patch = status_patch(stored.quota, figures, state.policy.guarantee_usage)
    spec, problems = state.engine.quotas[name], state.quotas.problems.get(name, [])
    for field, changes in remarks_patch(stored.quota, spec, figures, problems).items():
        patch.setdefault("metadata", {}).setdefault(field, {}).update(changes)
    return Update(ELASTIC_QUOTAS, stored.identity, patch) if patch else None


def pod_group_update(state: LiveState, key: str) -> Update | None:
    stored = state.groups.own.get(key)
    if stored is None:
        return None
    gang = state.engine.gang(key) or GangFigures(None, 0, 0, 0, 0, 0, 0)
    if not _unfinished(gang) and stored.status.get("phase") in ("Finished", "Failed"):
        # How it ended still stands while its pods are cleaned up.
        return None
    counts = {name: getattr(gang, name) for name in ("scheduled", "running", "succeeded", "failed")}
    wanted = {"phase": phase(gang, stored.spec.min_members), **counts}
    if gang.admitted and "scheduleStartTime" not in stored.status:
        wanted["scheduleStartTime"] = instant(clock.now())
    if _shows(stored.status, wanted):
        return None
    return Update(POD_GROUPS, stored.identity, {"status": wanted})


def phase(gang: GangFigures, minimum: int) -> str:
    if gang.succeeded >= minimum and not gang.running:
        return "Finished"
    if gang.running + gang.succeeded >= minimum:
        return "Running"
    if gang.failed and not _unfinished(gang):
        return "Failed"
    if gang.scheduled - gang.failed >= minimum:
        return "Scheduled"
    if gang.admitted:
        return "Scheduling"
    return "PreScheduling" if _unfinished(gang) >= minimum else "Pending"


def _unfinished(gang: GangFigures) -> int:
    return gang.members - gang.succeeded - gang.failed
