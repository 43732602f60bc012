"""The condition that tells each waiting pod why it waits, written at a bounded rate."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from functools import partial

from quotagate.api import keys
from quotagate.api.pods.condition import RELEASED, Condition
from quotagate.api.pods.outlook import outlook_of
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.model.wording import instant
from quotagate.kube.client import Client, Patch
from quotagate.kube.errors import KubeError, NotLeading
from quotagate.kube.objects import Json
from quotagate.kube.resources import PODS
from quotagate.service import clock
from quotagate.service.controllers.events import Events
from quotagate.service.controllers.fair_queue import FairQueue
from quotagate.service.controllers.owner_events import OwnerEvents
from quotagate.service.controllers.status.wait_events import WaitEvents
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import Pacer, run_together, wait_until

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
# The part of the rate that goes to messages whose numbers have moved under the same reason.
_REFRESH_SHARE = 0.1
# A scan may take a twentieth of the time, however long the queues are.
_REST_AFTER_SCAN = 20
# Also catches messages that change with time alone, and conditions that somebody overwrote.
_FULL_SCAN_SECONDS = 30
_UNGATED_SCAN_SECONDS = 1
_WORKERS = 4
_LONGEST_MESSAGE = 4096
# No quota has this name.
_UNGATED_LANE = ""


def condition_patch(uid: str, condition: Condition, *, transition: bool) -> Json:
    status, reason, message, outlook = condition
    written = {
        "type": keys.ADMITTED_CONDITION,
        "status": status,
        "reason": reason,
        "message": message,
    }
    if transition:
        written["lastTransitionTime"] = instant(clock.now())
    # A patch of the status may change annotations too, so the two never disagree.
    metadata = {"uid": uid, "annotations": {keys.OUTLOOK: outlook}}
    return {"metadata": metadata, "status": {"conditions": [written]}}


class _Limiter:
    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._next = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        turn = max(self._next, now)
        self._next = turn + self._interval
        await asyncio.sleep(turn - now)


class Conditions:
    """False while a pod is gated, and True from its release, even if it then finds no node."""

    def __init__(
        self,
        client: Client,
        state: LiveState,
        events: Events,
        rate: float,
        releasing: Callable[[], bool],
    ) -> None:
        self._wait_events = WaitEvents(events)
        self._owner_events = OwnerEvents(state, events)
        self._client = client
        self._state = state
        self._rate = rate
        self._releasing = releasing
        self._stale: set[str] = set()
        self._new_reasons: FairQueue[str] = FairQueue()
        self._new_numbers: FairQueue[str] = FairQueue()
        # What we have written, until the next scan after the watch has shown it.
        self._sent: dict[str, tuple[Condition, float]] = {}
        self._last_failure = ""

    def mark(self, quotas: Iterable[str]) -> None:
        self._stale.update(quotas)

    async def run(self) -> None:
        urgent = partial(self._write, _Limiter(self._rate * (1 - _REFRESH_SHARE)))
        leisurely = partial(self._write, _Limiter(self._rate * _REFRESH_SHARE))
        await run_together(
            self._scan_queues,
            self._scan_ungated,
            partial(self._new_reasons.serve, urgent, _WORKERS),
            partial(self._new_numbers.serve, leisurely, 1),
        )

    async def _scan_queues(self) -> None:
        full_scan_at = 0.0
        while True:
            await wait_until(lambda: self._state.current)
            started, pacer = time.monotonic(), Pacer()
            if started >= full_scan_at:
                self.mark(self._state.quota_names())
                self._wait_events.keep_only(self._state.pods.conditions.__contains__)
                full_scan_at = started + _FULL_SCAN_SECONDS
            stale, self._stale = self._stale, set()
            for quota in stale:
                await self._scan(quota, pacer)
                await pacer.breathe()
            await _rest(started, _TICK_SECONDS)

    async def _scan(self, quota: str, pacer: Pacer) -> None:
        engine = self._state.engine
        differing: list[tuple[str, Condition]] = []
        for group in [list(each) for each in engine.waiting_groups(quota) if each]:
            if condition := self._wanted(engine.pod(group[0])):
                for uid in group:
                    if self._is_outdated(uid, condition):
                        differing.append((uid, condition))
                    await pacer.breathe()
            await pacer.breathe()
        self._plan(quota, differing)

    async def _scan_ungated(self) -> None:
        while True:
            started, pacer = time.monotonic(), Pacer()
            self._sent = {uid: sent for uid, sent in self._sent.items() if sent[1] > started - 5}
            differing = []
            if self._state.current:
                for pod in list(self._state.pods.unsettled.values()):
                    if (condition := self._wanted(pod)) and self._is_outdated(pod.uid, condition):
                        differing.append((pod.uid, condition))
                    await pacer.breathe()
            self._plan(_UNGATED_LANE, differing)
            await _rest(started, _UNGATED_SCAN_SECONDS)

    def _plan(self, lane: str, differing: list[tuple[str, Condition]]) -> None:
        reasons: list[str] = []
        numbers: list[str] = []
        for uid, condition in differing:
            said = self._said(uid)
            (numbers if said and said[:2] == condition[:2] else reasons).append(uid)
        self._new_reasons.replace(lane, reasons)
        self._new_numbers.replace(lane, numbers)

    def _said(self, uid: str) -> Condition | None:
        sent = self._sent.get(uid)
        return sent[0] if sent else self._state.pods.conditions.get(uid)

    def _is_outdated(self, uid: str, condition: Condition) -> bool:
        if condition != self._said(uid):
            return True
        return condition != RELEASED and self._wait_events.is_fading(uid)

    def _wanted(self, pod: Pod | None) -> Condition | None:
        if pod is None:
            return None
        engine = self._state.engine
        wait = engine.why(pod.uid, clock.now()) if engine.pod(pod.uid) else None
        if pod.stage is Stage.GATED:
            return (
                _statement(pod, "False", wait) if wait and not self._being_decided(wait) else None
            )
        if wait and pod.stage is Stage.UNSCHEDULABLE:
            return _statement(pod, "True", wait)
        return RELEASED if pod.uid in self._state.pods.conditions else None

    def _being_decided(self, wait: Wait) -> bool:
        due = self._state.engine.next_decision
        return wait.reason is Reason.QUEUED and due is not None and due <= clock.now()

    def _due(self, uid: str) -> tuple[Pod, Condition] | None:
        pod = self._state.pods.unsettled.get(uid) or self._state.engine.pod(uid)
        condition = self._wanted(pod)
        return (pod, condition) if pod and condition and self._is_outdated(uid, condition) else None

    async def _write(self, limiter: _Limiter, uid: str) -> None:
        if not self._due(uid):
            await asyncio.sleep(0)
            return
        await limiter.wait()
        await wait_until(lambda: not self._releasing())
        if not (due := self._due(uid)):
            return
        (pod, condition), said = due, self._said(uid)
        is_news = not said or said.reason != condition.reason
        if condition != RELEASED and (is_news or self._wait_events.is_fading(uid)):
            self._owner_events.post(pod, condition)
        self._wait_events.post(pod, condition, is_news=is_news)
        if condition == said:
            return
        patch = condition_patch(uid, condition, transition=not said or said[0] != condition[0])
        self._sent[uid] = condition, time.monotonic()
        try:
            path = PODS.path(pod.name, pod.namespace, "status")
            await self._client.request("PATCH", path, patch, content_type=Patch.STRATEGIC.value)
        except KubeError as error:
            self._sent.pop(uid, None)
            gone = error.status in (404, 422)
            if not (gone or isinstance(error, NotLeading)) and str(error) != self._last_failure:
                self._last_failure = str(error)
                log.warning("cannot write a pod's condition: %s", error, extra={"pod": pod.key})


def _statement(pod: Pod, status: str, wait: Wait) -> Condition:
    message = wait.message_for(pod.namespace)[:_LONGEST_MESSAGE]
    return Condition(status, wait.reason.value, message, outlook_of(wait, pod.namespace).annotation)


async def _rest(scan_started: float, at_least: float) -> None:
    taken = time.monotonic() - scan_started
    await asyncio.sleep(max(at_least, min(taken * _REST_AFTER_SCAN, _FULL_SCAN_SECONDS)))
