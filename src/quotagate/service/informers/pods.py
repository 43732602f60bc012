"""Pods that keep changing: one may be ahead of its quota, or read otherwise with its claims."""

import time
from typing import Protocol

from quotagate.api import keys
from quotagate.api.objects import PodObject
from quotagate.api.related import Joined
from quotagate.common.listeners import Listeners
from quotagate.engine.model.objects import Pod, Stage
from quotagate.service.informers.dependents import Dependents
from quotagate.service.metrics.registry import Metrics
from quotagate.state.pods import PodStore
from quotagate.state.store import EngineHolder
from quotagate.workloads.registry import Workloads

_SAMPLE_PATIENCE_SECONDS = 60
# How long a pod outside every quota waits for an owner that might name one.
_OWNER_PATIENCE_SECONDS = 60
# A list's pods join the queue this many at a time: all at once would stall the webhook.
_PODS_A_BATCH = 512


class Surroundings(Protocol):
    def pass_on(self, pods: list[Pod]) -> None: ...

    def note_pod(self) -> None:
        """A pod has come or changed."""

    def want(self, kind: str) -> None:
        """A pod refers to an object of this kind."""

    def is_about_to_be_bound(self, pod: Pod) -> bool:
        """Whether it would belong to a quota that is about to be stored."""

    def present(self, pod: Pod, stored: PodObject | None) -> Pod | None:
        """In shadow mode: how the engine is to see a pod that nobody has gated."""


class WatchedPods(PodStore):
    """The engine alone keeps the pods themselves."""

    def __init__(
        self, holder: EngineHolder, workloads: Workloads, around: Surroundings, metrics: Metrics
    ) -> None:
        super().__init__(holder, workloads, around.pass_on)
        self.events = 0
        # Ungated pods whose condition may need a write, the unschedulable among them.
        self.unsettled: dict[str, Pod] = {}
        self.dependents = Dependents(holder, around.want)
        # The pods that wait for a koord-scheduler that is taken to be gone.
        self.stranded: set[str] = set()
        # The pods that we took out of their Job's count.
        self.untracked: set[str] = set()
        # Each is told the last ticket that a pod shows.
        self.ticket_listeners: Listeners[[str]] = Listeners()
        # Each is told a pod's UID after every change, with the pod unless it has gone.
        self.listeners: Listeners[[str, Pod | None]] = Listeners()
        self._around, self._reader = around, holder.reader
        self._lag = metrics.watch_lag_seconds
        self._sample: tuple[str, float] | None = None
        self._ahead_of_quota: dict[str, Pod] = {}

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
        self._note(self.add(pod, stored), stored)
        self._around.note_pod()
        if self.events % _PODS_A_BATCH == 0:
            self._holder.engine.take_in()
        return self.problem_of(pod, stored)

    def drop(self, key: str) -> None:
        self.events += 1
        self.unsettled.pop(key, None)
        self._ahead_of_quota.pop(key, None)
        self.dependents.forget(key)
        self.stranded.discard(key)
        self.untracked.discard(key)
        super().drop(key)
        self.listeners.tell(key, None)

    def find(self, uid: str) -> Pod | None:
        return self._ahead_of_quota.get(uid) or self._holder.engine.pod(uid)

    def tell(self, pod: Pod, stored: PodObject | None) -> None:
        if self._ahead_of_quota:
            self._ahead_of_quota.pop(pod.uid, None)
        shown = self._around.present(pod, stored)
        if shown is None and self._is_ahead_of_its_quota(pod):
            self._ahead_of_quota[pod.uid] = pod
        else:
            pod = self._within_reach(shown or pod)
            self._holder.engine.set_pod(pod, self._holder.now())
            self.listeners.tell(pod.uid, pod)

    def reconsider(self) -> bool:
        """Looks again at the pods that were ahead of their quota, if there are any."""
        held, self._ahead_of_quota = self._ahead_of_quota, {}
        for pod in held.values():
            self.tell(pod, None)
        return bool(held)

    def read_again(self, key: str) -> None:
        if key in self.dependents:
            self.put(key, self.dependents.stored(key))

    def expect(self, uid_or_ticket: str) -> None:
        """Time how long an admission takes to show in the watch, one at a time."""
        now = time.monotonic()
        if self._sample is None or now - self._sample[1] > _SAMPLE_PATIENCE_SECONDS:
            self._sample = uid_or_ticket, now

    def _runs(self, key: str, stored: PodObject) -> bool:
        known = self._holder.engine.pod(key)
        return bool(known and known.node) and stored.status.phase not in ("Succeeded", "Failed")

    def _is_ahead_of_its_quota(self, pod: Pod) -> bool:
        """The engine would release it at once, as a pod outside every quota."""
        if pod.stage is not Stage.GATED:
            return False
        if self._holder.engine.membership(pod.namespace, pod.quota).gated:
            return False
        awaits_owner = pod.veto and self._workloads.missing(pod.uid)
        is_new = self._holder.now() - pod.created < _OWNER_PATIENCE_SECONDS
        return bool(awaits_owner and is_new) or self._around.is_about_to_be_bound(pod)

    def _note(self, pod: Pod, stored: PodObject) -> None:
        uid, is_gated = pod.uid, pod.stage is Stage.GATED
        if pod.stage is Stage.UNSCHEDULABLE or (uid in self.conditions and not is_gated):
            self.unsettled[uid] = pod
        else:
            self.unsettled.pop(uid, None)
        is_untracked = keys.UNTRACKED in stored.metadata.annotations and pod.grace_ends is None
        if is_untracked and (pod.owner or "").startswith("Job/"):
            self.untracked.add(uid)
        elif self.untracked:
            self.untracked.discard(uid)
        if pod.blocked_elsewhere and self._is_stranded(stored):
            self.stranded.add(uid)
        elif self.stranded:
            self.stranded.discard(uid)
        if pod.tickets:
            self.ticket_listeners.tell(pod.tickets[-1])
        if self._sample and not is_gated and self._sample[0] in (uid, *pod.tickets):
            self._lag.observe(time.monotonic() - self._sample[1])
            self._sample = None

    def _is_stranded(self, stored: PodObject) -> bool:
        named = stored.spec.scheduler_name == keys.KOORD_SCHEDULER
        return named and self._reader.koord_scheduler_absent and not stored.spec.node_name
