"""Takes a whole workload away by suspending its owner, and resumes it once its pods have left."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from quotagate.api.disruption_budgets import read_budget
from quotagate.engine.model.decisions import PodEviction
from quotagate.engine.model.objects import Pod
from quotagate.kube.client import Client
from quotagate.kube.conflicts import rewrite
from quotagate.kube.errors import ApiError, KubeError, NotLeading
from quotagate.kube.objects import Json
from quotagate.kube.resources import DISRUPTION_BUDGETS
from quotagate.service.controllers.events import Events
from quotagate.service.controllers.eviction.suspension_trials import (
    WILL_NOT_CHANGE,
    dropped,
    refused,
)
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import wait_until
from quotagate.workloads.departure import (
    Member,
    budget_refusal,
    is_live,
    pods_lost,
    suspension_message,
    wants_resuming,
)
from quotagate.workloads.model import Owner
from quotagate.workloads.resumption import Countdown, Remains, waits_for_pods
from quotagate.workloads.suspension import is_suspended, mark_of, resuming, suspending

log = logging.getLogger(__name__)

# How long a controller has to remove the pods of a suspended owner, before we evict them.
_CONTROLLER_SECONDS = 10
_PERIOD_SECONDS = 0.1
_REST = 20
_RETRY_SECONDS = 2


class NotSuspended(Exception):
    """The owner cannot be suspended, so its pods must be evicted. The text says why."""


@dataclass(slots=True)
class _Clock:
    countdown: Countdown
    next_try: float = 0
    failure: str = ""


class Suspensions:
    def __init__(self, client: Client, state: LiveState, events: Events) -> None:
        # The UIDs of the owners whose pods are being taken away.
        self._in_hand: Counter[str] = Counter()
        self._client = client
        self._state = state
        self._events = events

    @property
    def idle(self) -> bool:
        """The next leader can wait as well as we can for pods that are slow to stop."""
        marked = filter(wants_resuming, self._state.marked_owners())
        return not self._in_hand and all(
            waits_for_pods(each.kind.resume, self._remains(each)) for each in marked
        )

    @contextmanager
    def holding(self, owner: Owner) -> Iterator[None]:
        """It is not resumed meanwhile."""
        self._in_hand[owner.uid] += 1
        try:
            yield
        finally:
            self._in_hand -= Counter([owner.uid])

    def pods_lost(self, owner: Owner, evictions: Sequence[PodEviction]) -> list[Pod] | None:
        workloads, engine = self._state.workloads, self._state.engine

        def member(pod: Pod) -> Member:
            owners = workloads.owners_of(pod.uid)
            return Member(pod, owners, engine.is_admitted(pod.uid), engine.is_evicted(pod.uid))

        members = list(map(member, workloads.pods_of(owner)))
        return pods_lost(members, {each.pod.uid for each in evictions}, evictions[0].cause)

    async def check_budgets(self, namespace: str, pods: Sequence[Pod]) -> None:
        """Raises KubeError."""
        async for stored in self._client.items(DISRUPTION_BUDGETS, namespace):
            if refusal := budget_refusal(read_budget(stored), pods):
                raise KubeError(refusal)

    async def suspend(self, owner: Owner, eviction: PodEviction) -> None:
        """Raises NotSuspended, or KubeError if it is worth another try."""
        path = owner.kind.suspend or ""

        def patch_for(stored: Json) -> Json | None:
            if stored["metadata"]["uid"] != owner.uid or is_suspended(stored, path):
                return None
            return suspending(stored, path, eviction.cause.value)

        resource = owner.kind.resource
        try:
            stored = await rewrite(self._client, resource, owner.name, owner.namespace, patch_for)
        except ApiError as error:
            if error.status not in WILL_NOT_CHANGE:
                raise
            raise NotSuspended(refused(error)) from error
        if stored is None:
            return
        if not is_suspended(stored, path):
            raise NotSuspended(dropped(owner))
        self._events.emit(resource, owner, eviction.cause, suspension_message(owner, eviction))

    async def stragglers(self, evictions: Sequence[PodEviction]) -> list[PodEviction]:
        """Those whose pods the owner's controller has not removed in time."""

        def left() -> list[PodEviction]:
            engine = self._state.engine
            return [e for e in evictions if (pod := engine.pod(e.pod.uid)) and is_live(pod)]

        await wait_until(lambda: not left(), _CONTROLLER_SECONDS)
        return left()

    async def run(self) -> None:
        """Resumes what has our mark, whichever leader made it."""
        clocks: dict[str, _Clock] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                now = time.monotonic()
                owners = list(filter(wants_resuming, self._state.marked_owners()))
                clocks = {
                    each.uid: clocks.get(each.uid) or _Clock(Countdown(each.kind.resume, now))
                    for each in owners
                }
                for owner in owners:
                    clock = clocks[owner.uid]
                    if now >= clock.next_try and self._is_due(owner, now, clock):
                        clock.next_try = math.inf
                        group.create_task(self._resume(owner, clock))
                # A tenant can keep many pods Terminating for ever, and must slow nobody by that.
                await asyncio.sleep(max(_PERIOD_SECONDS, (time.monotonic() - now) * _REST))

    def _is_due(self, owner: Owner, now: float, clock: _Clock) -> bool:
        if owner.uid in self._in_hand:
            clock.countdown = Countdown(owner.kind.resume, now)
            return False
        return not owner.suspended or clock.countdown.is_over(self._remains(owner), now)

    def _remains(self, owner: Owner) -> Remains:
        pods = self._state.workloads.pods_of(owner)
        stopping = any(pod.grace_ends is not None for pod in pods)
        return Remains(any(map(is_live, pods)), stopping, owner.halted, owner.ended)

    async def _resume(self, owner: Owner, clock: _Clock) -> None:
        path = owner.kind.suspend or ""

        def patch_for(stored: Json) -> Json | None:
            # It may have been suspended anew since the watch showed it.
            now = (stored["metadata"]["uid"], mark_of(stored), is_suspended(stored, path))
            unchanged = now == (owner.uid, owner.mark, owner.suspended)
            return resuming(stored, path) if unchanged and owner.uid not in self._in_hand else None

        where = (owner.kind.resource, owner.name, owner.namespace)
        try:
            await rewrite(self._client, *where, patch_for)
        except NotLeading:
            return
        except KubeError as error:
            fields = {"namespace": owner.namespace, "object": owner.name}
            if str(error) != clock.failure:
                clock.failure = str(error)
                log.warning("cannot resume %s, still trying: %s", owner.title, error, extra=fields)
        clock.next_try = time.monotonic() + _RETRY_SECONDS
