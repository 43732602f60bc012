"""Takes a whole workload away by suspending its owner, and resumes it once its pods have left."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from quotagate.engine.model.decisions import Cause, Evict
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.model.selectors import selects
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError, NotLeading
from quotagate.kube.objects import Json
from quotagate.kube.resources import DISRUPTION_BUDGETS
from quotagate.manifests.budgets import read_budget
from quotagate.service.control.events import Events
from quotagate.service.control.privacy import for_namespace
from quotagate.service.install.resumption import rewrite
from quotagate.service.tasks import wait_until
from quotagate.service.view.cluster import ClusterView
from quotagate.workloads.joining import has_expected_quota
from quotagate.workloads.model import Owner
from quotagate.workloads.suspension import is_suspended, mark_of, resuming, suspending

log = logging.getLogger(__name__)

# How long a controller has to remove the pods of a suspended owner, before we evict them.
_CONTROLLER_SECONDS = 10
# How long it then has to say that the owner is suspended. Not every kind does.
_REPORT_SECONDS = 2
# An owner is resumed by then even if somebody keeps a pod under it.
_LONGEST_SECONDS = 30
_PERIOD_SECONDS = 0.1
_RETRY_SECONDS = 2


def is_live(pod: Pod) -> bool:
    return pod.grace_ends is None and pod.stage not in (Stage.SUCCEEDED, Stage.FAILED)


def _wants_resuming(owner: Owner) -> bool:
    """One that reached its run-time limit stays suspended, until its user resumes it."""
    stopped = owner.suspended and owner.mark == Cause.RUN_TIME_LIMIT
    return bool(owner.kind.suspend) and not stopped


@dataclass(slots=True)
class _Clock:
    """When we first saw an owner's mark, and last saw a pod of it."""

    marked: float
    last_pod: float
    next_try: float = 0
    failure: str = ""


class Suspensions:
    def __init__(self, client: Client, view: ClusterView, events: Events) -> None:
        # The UIDs of the owners whose pods are being taken away.
        self._in_hand: Counter[str] = Counter()
        self._client = client
        self._view = view
        self._events = events

    @property
    def idle(self) -> bool:
        marked = self._view.owners.marked.values()
        return not self._in_hand and not any(map(_wants_resuming, marked))

    @contextmanager
    def holding(self, owner: Owner) -> Iterator[None]:
        """It is not resumed meanwhile."""
        self._in_hand[owner.uid] += 1
        try:
            yield
        finally:
            self._in_hand -= Counter([owner.uid])

    def owner_for(self, eviction: Evict) -> Owner | None:
        """The owner to suspend, if the rest of its pods turn out to go as well."""
        if eviction.pod.gang is None and eviction.cause is not Cause.RUN_TIME_LIMIT:
            return None
        owner = self._view.owners.top(eviction.pod.uid)
        return owner if owner and owner.kind.suspend and eviction.pod.grace_ends is None else None

    def pods_lost(self, owner: Owner, evictions: Sequence[Evict]) -> list[Pod] | None:
        """The pods that a suspension would end, or None if it would end some that must stay.

        Anyone in a namespace can make a pod name an owner. One of another quota than the owner's
        template can neither cause a suspension nor prevent it.
        """
        workloads, engine = self._view.workloads, self._view.books.engine
        victims = {each.pod.uid for each in evictions}
        pods = list(filter(is_live, workloads.pods_of(owner)))
        own = [pod for pod in pods if has_expected_quota(pod, workloads.owners_of(pod.uid))]
        pods = own or pods
        if not any(pod.uid in victims for pod in pods):
            return None
        admitted = [pod for pod in pods if engine.is_admitted(pod.uid)]
        whole = all(pod.uid in victims for pod in admitted)
        return admitted if whole or evictions[0].cause is Cause.RUN_TIME_LIMIT else None

    async def check_budgets(self, namespace: str, pods: Sequence[Pod]) -> None:
        """A suspension passes by the Eviction API, so we ask what that would. Raises KubeError."""
        async for stored in self._client.items(DISRUPTION_BUDGETS, namespace):
            budget = read_budget(stored)
            needed = sum(
                pod.stage is Stage.RUNNING
                and (pod.ready or not budget.lets_unready_go)
                and selects(budget.selector, pod.labels)
                for pod in pods
            )
            if needed > budget.allowed:
                raise KubeError(
                    f"PodDisruptionBudget {namespace}/{budget.name} allows {budget.allowed} more "
                    f"evictions, and the workload needs {needed}"
                )

    async def suspend(self, owner: Owner, eviction: Evict) -> None:
        """Raises KubeError."""
        path = owner.kind.suspend or ""

        def patch_for(stored: Json) -> Json | None:
            if stored["metadata"]["uid"] != owner.uid or is_suspended(stored, path):
                return None
            return suspending(stored, path, eviction.cause.value)

        resource = owner.kind.resource
        if await rewrite(self._client, resource, owner.name, owner.namespace, patch_for):
            outlook = "It will be resumed at once, and wait in its old place in the queue."
            if eviction.cause is Cause.RUN_TIME_LIMIT:
                outlook = f"It stays suspended. To run it again, set {path} to false."
            why = for_namespace(owner.namespace, eviction.message)
            message = f"Suspended by quotagate. {outlook} {why}"
            self._events.emit(resource, owner, eviction.cause, message)

    async def stragglers(self, evictions: Sequence[Evict]) -> list[Evict]:
        """Those whose pods the owner's controller has not removed in time."""

        def left() -> list[Evict]:
            engine = self._view.books.engine
            return [e for e in evictions if (pod := engine.pod(e.pod.uid)) and is_live(pod)]

        await wait_until(lambda: not left(), _CONTROLLER_SECONDS)
        return left()

    async def run(self) -> None:
        """Resumes what has our mark, whichever leader made it."""
        clocks: dict[str, _Clock] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                now = time.monotonic()
                owners = list(filter(_wants_resuming, self._view.owners.marked.values()))
                clocks = {each.uid: clocks.get(each.uid) or _Clock(now, now) for each in owners}
                for owner in owners:
                    clock = clocks[owner.uid]
                    if now >= clock.next_try and self._is_due(owner, now, clock):
                        clock.next_try = math.inf
                        group.create_task(self._resume(owner, clock))
                await asyncio.sleep(_PERIOD_SECONDS)

    def _is_due(self, owner: Owner, now: float, clock: _Clock) -> bool:
        if owner.uid in self._in_hand:
            return False
        if not owner.suspended:
            return True
        if any(map(is_live, self._view.workloads.pods_of(owner))):
            clock.last_pod = now
            return now - clock.marked > _LONGEST_SECONDS
        return owner.halted or now - clock.last_pod > _REPORT_SECONDS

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
