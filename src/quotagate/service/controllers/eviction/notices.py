"""Tells a planned victim when it will be evicted, and takes that back if the plan is dropped."""

import asyncio
import logging
from collections.abc import Callable, Iterable

from quotagate.api import keys
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.wording import instant
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError, NotLeading
from quotagate.kube.objects import Json
from quotagate.kube.resources import PODS
from quotagate.service import clock
from quotagate.service.controllers.events import Events
from quotagate.service.controllers.eviction.refreshes import Refreshes
from quotagate.service.controllers.fair_queue import FairQueue
from quotagate.service.informers.live_state import LiveState

log = logging.getLogger(__name__)

_WORKERS = 4
_RETRY_SECONDS = 1


class EvictionNotices:
    def __init__(
        self, client: Client, state: LiveState, events: Events, is_leaving: Callable[[str], bool]
    ) -> None:
        self._client = client
        self._state = state
        self._events = events
        self._is_leaving = is_leaving
        self._queue: FairQueue[str] = FairQueue()
        # The pods that are queued or being written, and whether to look again afterwards.
        self._due: dict[str, bool] = {}
        # What each pod has been told, which the watch may not show yet.
        self._told = dict(state.pods.evict_at)
        self._refreshes = Refreshes()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._last_failure = ""

    def mark(self, uids: Iterable[str]) -> None:
        engine = self._state.engine
        for uid in uids:
            if uid in self._due:
                self._due[uid] = True
            elif pod := engine.pod(uid):
                self._due[uid] = False
                self._queue.put(pod.namespace, uid)
            else:
                self._forget(uid)

    async def run(self) -> None:
        # The last leader's plans ended with it, and a failed run leaves its writes half done.
        unfinished, self._due, self._queue = self._due, {}, FairQueue()
        self.mark({*self._told, *self._timers, *unfinished})
        await self._queue.serve(self._tell, _WORKERS)

    async def _tell(self, uid: str) -> None:
        self._due[uid] = False
        try:
            await self._write(uid)
        except NotLeading:
            pass
        except KubeError as error:
            status = error.status or 500
            if status >= 500 or status == 429:
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.mark, [uid])
            else:
                self._stop_refreshing(uid)
            if status != 404 and str(error) != self._last_failure:
                self._last_failure = str(error)
                log.warning("cannot give notice of an eviction: %s", error)
        if self._due.pop(uid):
            self.mark([uid])

    async def _write(self, uid: str) -> None:
        engine = self._state.engine
        pod = engine.pod(uid)
        if pod is None or pod.grace_ends is not None or self._is_leaving(uid):
            self._forget(uid)
            return
        # Just after our own write, the watch may still show the one before.
        shown = None if self._refreshes.get(uid) else self._state.pods.evict_at.get(uid)
        notice, told = engine.notice(uid), self._told.get(uid, shown)
        if notice and told is None and notice.at <= clock.now():
            # With no reclaim delay it has nothing to prepare for.
            return
        wanted = instant(notice.at) if notice else None
        if wanted == told:
            await self._refresh(pod)
            return
        stored = await self._annotate(pod, {keys.EVICT_AT: wanted, keys.REFRESHED_AT: None})
        self._refreshes.start(stored, clock.now())
        self._wake_for_refresh(uid)
        if notice and wanted:
            self._told[uid] = wanted
            message = notice.warning_for(pod.namespace)
            self._events.emit(PODS, pod, "EvictionPlanned", message, related=notice.for_pod)
        else:
            self._told.pop(uid, None)
            self._state.pods.evict_at.pop(uid, None)
            message = f"The eviction that was planned for {told} will not happen."
            self._events.emit(PODS, pod, "EvictionWithdrawn", message, "Normal")

    async def _refresh(self, pod: Pod) -> None:
        refresh = self._refreshes.get(pod.uid)
        if refresh and refresh.at <= clock.now():
            await self._annotate(pod, refresh.annotations)
            self._refreshes.done(pod.uid, clock.now())
        self._wake_for_refresh(pod.uid)

    def _wake_for_refresh(self, uid: str) -> None:
        if timer := self._timers.pop(uid, None):
            timer.cancel()
        if refresh := self._refreshes.get(uid):
            wait = refresh.at - clock.now()
            self._timers[uid] = asyncio.get_running_loop().call_later(wait, self.mark, [uid])

    async def _annotate(self, pod: Pod, annotations: Json) -> Json:
        patch = {"metadata": {"uid": pod.uid, "annotations": annotations}}
        return await self._client.patch(PODS, pod.name, pod.namespace, patch)

    def _forget(self, uid: str) -> None:
        self._told.pop(uid, None)
        self._stop_refreshing(uid)

    def _stop_refreshing(self, uid: str) -> None:
        self._refreshes.forget(uid)
        self._timers.pop(uid, None)
