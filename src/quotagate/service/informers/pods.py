"""Pods, and the few facts about them that the engine has no use for."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.objects import Metadata, PodObject
from quotagate.api.related import Joined
from quotagate.common.interning import shared_text
from quotagate.engine.model.objects import Pod, Stage
from quotagate.kube.client import Client
from quotagate.kube.resources import PODS
from quotagate.service import clock
from quotagate.service.informers.informer import Feed, Identified
from quotagate.service.informers.owners import Owners
from quotagate.service.informers.pending_writes import PendingWrites
from quotagate.service.metrics.registry import Metrics
from quotagate.state.dependents import Dependents
from quotagate.state.holder import Books
from quotagate.workloads.registry import INHERITED

_SAMPLE_PATIENCE_SECONDS = 60
# How long a pod outside every quota waits for an owner that might name one.
_OWNER_PATIENCE_SECONDS = 60


class Statement(NamedTuple):
    """What our condition on a pod says."""

    status: str
    reason: str
    message: str
    # The annotation that goes with it.
    outlook: str | None = None


RELEASED = Statement("True", "Released", "quotagate has let the pod through")


class PodFeed(Feed[PodObject]):
    """Keyed by UID."""

    def __init__(
        self, client: Client, books: Books, owners: Owners, pending: PendingWrites, metrics: Metrics
    ) -> None:
        super().__init__(client, PODS, PodObject, books)
        self.events = 0
        # The pods whose condition has not come to its last word, RELEASED.
        self.statements: dict[str, Statement] = {}
        # Ungated pods whose condition may need a write: those, and the unschedulable.
        self.unsettled: dict[str, Pod] = {}
        self.dependents = Dependents(books)
        # The pods that wait for a koord-scheduler that is taken to be gone.
        self.stranded: set[str] = set()
        self.on_ticket: Callable[[str], object] | None = None
        # In shadow mode: how the engine is to see a pod that nobody has gated.
        self.present: Callable[[Pod, PodObject], Pod] | None = None
        # What a victim's annotation says, and the pods that we took out of their Job's count.
        self.evict_at: dict[str, str] = {}
        self.untracked: set[str] = set()
        self._reader = owners.reader
        self._owners = owners
        self._next_look: asyncio.TimerHandle | None = None
        owners.on_pod, owners.find_pod = self._set_again, self._find
        self._pending = pending
        self._lag = metrics.watch_lag_seconds
        self._sample: tuple[str, float] | None = None
        self._ahead_of_quota: dict[str, Pod] = {}
        pending.on_settled = self._reconsider

    def key(self, identity: Identified) -> str:
        return identity.uid

    def identify(self, stored: PodObject) -> Metadata:
        return stored.metadata

    def put(self, key: str, stored: PodObject) -> str | None:
        if stored.metadata.is_as_good_as_gone and self._runs(key, stored):
            # It counts until its deletion, which comes next. Shown as terminating, it would have
            # a waiting pod nominated for its room, only to start a moment later.
            return None
        self.events += 1
        joined: list[Joined] = []
        pod = self._reader.pod(stored, joined.append)
        if joined or key in self.dependents:
            found, has_devices = next(iter(joined), None), self._reader.related.has_devices
            pod = self.dependents.follow(pod, stored, found, has_devices=has_devices)
        pod, *relatives = self._owners.workloads.set_pod(pod, stored)
        self._set(self.present(pod, stored) if self.present else pod)
        if relatives or pod.gang or self._owners.is_awaited:
            self._owners.pass_on(relatives)
        self._note_eviction(pod, stored)
        self._note_condition(pod, stored)
        if pod.blocked_elsewhere and self._is_stranded(stored):
            self.stranded.add(key)
        elif self.stranded:
            self.stranded.discard(key)
        if self.on_ticket and pod.tickets:
            self.on_ticket(pod.tickets[-1])
        if self._sample and pod.stage is not Stage.GATED:
            self._check_sample(pod, *self._sample)
        return None

    def drop(self, key: str) -> None:
        self.events += 1
        self.statements.pop(key, None)
        self.unsettled.pop(key, None)
        self._ahead_of_quota.pop(key, None)
        self.dependents.forget(key)
        self.stranded.discard(key)
        self.evict_at.pop(key, None)
        self.untracked.discard(key)
        self._books.engine.remove_pod(key, clock.now())
        self._owners.pass_on(self._owners.workloads.remove_pod(key))

    def read_again(self, key: str) -> None:
        if key in self.dependents:
            self.put(key, self.dependents.stored(key))

    def expect(self, uid_or_ticket: str) -> None:
        """Time how long an admission takes to show in the watch, one at a time."""
        now = time.monotonic()
        if self._sample is None or now - self._sample[1] > _SAMPLE_PATIENCE_SECONDS:
            self._sample = uid_or_ticket, now

    def _runs(self, key: str, stored: PodObject) -> bool:
        known = self._books.engine.pod(key)
        return bool(known and known.node) and stored.status.phase not in ("Succeeded", "Failed")

    def _is_stranded(self, stored: PodObject) -> bool:
        named = stored.spec.scheduler_name == keys.KOORD_SCHEDULER
        return named and self._reader.koord_scheduler_absent and not stored.spec.node_name

    def _check_sample(self, pod: Pod, awaited: str, since: float) -> None:
        if awaited == pod.uid or awaited in pod.tickets:
            self._lag.observe(time.monotonic() - since)
            self._sample = None

    def _find(self, uid: str) -> Pod | None:
        return self._ahead_of_quota.get(uid) or self._books.engine.pod(uid)

    def _set_again(self, pod: Pod) -> None:
        """Its owner has changed, and nothing of its own."""
        if self.present and (shown := self._books.engine.pod(pod.uid)):
            pod = shown._replace(
                **{name: getattr(pod, name) for name in (*INHERITED, "quota", "veto")}
            )
        self._set(pod)

    def _awaits_owner(self, pod: Pod) -> bool:
        if not pod.veto or self.present or not self._owners.workloads.missing(pod.uid):
            return False
        if self._next_look is None:
            self._next_look = asyncio.get_running_loop().call_later(1, self._reconsider)
        return clock.now() - pod.created < _OWNER_PATIENCE_SECONDS

    def _set(self, pod: Pod) -> None:
        engine = self._books.engine
        if self._ahead_of_quota:
            self._ahead_of_quota.pop(pod.uid, None)
        if pod.quota and pod.stage is not Stage.GATED and keys.QUOTA_NAME not in pod.labels:
            pod = self._within_reach(pod)
        if (
            pod.stage is Stage.GATED
            and not engine.membership(pod.namespace, pod.quota).gated
            and (self._pending.claims(pod.namespace, pod.quota) or self._awaits_owner(pod))
        ):
            # The engine would release it at once, as a pod outside every quota.
            self._ahead_of_quota[pod.uid] = pod
        else:
            engine.set_pod(pod, clock.now())

    def _within_reach(self, pod: Pod) -> Pod:
        """Relabelling a job must not move its running pods into a quota that is closed to them."""
        membership = self._books.engine.membership
        is_refused = membership(pod.namespace, pod.quota).refusal is not None
        has_its_own = membership(pod.namespace, None).gated
        return pod._replace(quota=None) if is_refused and has_its_own else pod

    def _reconsider(self) -> None:
        held, self._ahead_of_quota, self._next_look = self._ahead_of_quota, {}, None
        with self._books.guarded():
            for pod in held.values():
                self._set(pod)
        self._books.stirred.notify()

    def _note_eviction(self, pod: Pod, stored: PodObject) -> None:
        annotations = stored.metadata.annotations if pod.grace_ends is None else {}
        if keys.EVICT_AT in annotations:
            self.evict_at[pod.uid] = annotations[keys.EVICT_AT]
        elif self.evict_at:
            self.evict_at.pop(pod.uid, None)
        if keys.UNTRACKED in annotations and (pod.owner or "").startswith("Job/"):
            self.untracked.add(pod.uid)
        elif self.untracked:
            self.untracked.discard(pod.uid)

    def _note_condition(self, pod: Pod, stored: PodObject) -> None:
        condition = stored.condition(keys.ADMITTED_CONDITION)
        stated = condition is not None and condition.reason != RELEASED.reason
        if condition and stated:
            status, reason, message = map(
                shared_text, (condition.status, condition.reason, condition.message)
            )
            outlook = stored.metadata.annotations.get(keys.OUTLOOK)
            self.statements[pod.uid] = Statement(
                status, reason, message, outlook and shared_text(outlook)
            )
        else:
            self.statements.pop(pod.uid, None)
        if pod.stage is Stage.UNSCHEDULABLE or (stated and pod.stage is not Stage.GATED):
            self.unsettled[pod.uid] = pod
        else:
            self.unsettled.pop(pod.uid, None)
