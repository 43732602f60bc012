"""Watches the API for breaches of three promises, with sums of its own and none of the engine's.

Ceiling: no admission takes a quota or an ancestor above max, of CPUs or of a GPU model, and none
is made in a paused quota.
Exact books: once all is quiet, `status.used` is what the admitted pods hold.
Harmless when absent: deletes and pods outside every quota go through, and running pods run on.

An administrator can take a limit away by deleting what holds it. An excess is put down to that act
only if it is of that very limit, and by pods that started before the act was undone.
"""

import time
from collections import Counter, defaultdict
from typing import NamedTuple

from quotagate.kube.objects import Json
from quotagate.kube.resources import PODS
from quotagate.kube.watcher import Applied, Deleted, RelistDone, RelistStarted, Watcher
from tests.support.cluster.objects import Q
from tests.support.cluster.readers import condition_of, is_gated, name_of

# How long a pod that a dead leader admitted may stay above max.
_EVICTION_SECONDS = 30
# The API server gives up on a call to the webhook after this long.
_CREATE_SECONDS = 10
_JOB_CONTROLLERS_FINALIZER = "batch.kubernetes.io/job-tracking"
_FLAVOR = "flavor.quotagate.io/"

WEBHOOK, QUOTAS, FLAVORS = "the webhook configuration", "the quotas' CRD", "the flavors' CRD"
POLICIES = "the policies' CRD"


class Limits(NamedTuple):
    """In whole CPUs."""

    min: int
    max: int
    parent: str | None = None
    # More of its max. Each pod of such a quota has one GPU, and each node is named for its model.
    gpus: dict | None = None


class Seen(NamedTuple):
    name: str
    quota: str | None
    cpu: int
    gated: bool
    finished: bool
    evicted: bool
    # "fast" or "gated", or None if the webhook never saw it.
    path: str | None
    node: str | None

    @classmethod
    def of(cls, pod):
        stamp = pod["metadata"].get("annotations", {}).get("quotagate.io/admission")
        return cls(
            name_of(pod),
            pod["metadata"].get("labels", {}).get(Q + "name"),
            int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]),
            is_gated(pod),
            pod["status"]["phase"] in ("Succeeded", "Failed") or _can_never_start(pod),
            condition_of(pod, "DisruptionTarget") is not None,
            stamp and stamp.split(";")[1],
            pod["spec"].get("nodeName"),
        )

    @property
    def holds(self):
        return not (self.gated or self.finished)


class Admission(NamedTuple):
    number: int
    # What an administrator had deleted at the time.
    without: str | None


class Checker:
    def __init__(self, quotas):
        self.quotas = quotas
        self.pods = {}  # By name, which is never used twice.
        self.breaches = []
        self.counts = Counter()
        self.absent = False  # While no replica runs.
        self.paused = set()  # Quotas.
        # What an administrator has deleted, until it is back: one of the four above.
        self.deleted = None
        # What happened because of that, by what was deleted.
        self.by_deletion = defaultdict(list)
        self._admissions = {}  # By pod name.
        # Pods that got in unseen, and that quotagate has had the time to count.
        self._adopted = set()
        self.uninstalling = False
        self._listed = None
        self._late = {}
        self._lost_at = None

    async def watch(self, client):
        await Watcher(client, PODS, Json, self.notice).run()

    def notice(self, event):
        match event:
            case RelistStarted():
                self._listed = []
            case RelistDone():
                self._take_list()
            case Applied(pod) if self._listed is not None:
                self._listed.append(pod)
            case Applied(pod):
                self._see(pod)
            case Deleted(pod):
                self._see(pod)
                self.pods.pop(name_of(pod))
        self._check_late_pods()

    def breach(self, promise, what, deleted=None):
        line = f"{time.strftime('%X')} {promise}: {what}"
        if deleted:
            self.by_deletion[deleted].append(line)
        else:
            self.breaches.append(line)

    def restored(self):
        """What was deleted is back, and quotagate has caught up. Nothing more is excused."""
        self._adopted |= {p.name for p in list(self.pods.values()) if p.node and not p.path}
        self.deleted = None

    def used(self, quota, *, admitted_only=False):
        return sum(
            pod.cpu
            for pod in list(self.pods.values())
            if pod.holds and quota in self._path(pod.quota)
            if not admitted_only or self._is_known(pod)
        )

    def differences(self, reported):
        """`reported` has each quota's `status.used`."""
        pairs = {q: (reported[q].get("cpu", "0"), str(self.used(q))) for q in self.quotas}
        for quota, limits in self.quotas.items():
            for key in limits.gpus or ():
                held = str(len(self._holding(quota, key)))
                pairs[f"{quota} ({key})"] = reported[quota].get(key, "0"), held
        return [
            f"{quota} reports {said} but its pods hold {held}"
            for quota, (said, held) in pairs.items()
            if said != held
        ]

    def _take_list(self):
        """What left is taken out before what came is put in, so that no false peak is made up."""
        listed, self._listed = self._listed, None
        self.counts["lists by the checker"] += 1
        names = set(map(name_of, listed))
        self.pods = {name: pod for name, pod in self.pods.items() if name in names}
        for pod in sorted(listed, key=lambda pod: Seen.of(pod).holds):
            self._see(pod)

    def _see(self, stored):
        pod = Seen.of(stored)
        old, self.pods[pod.name] = self.pods.get(pod.name), pod
        self.counts["pods"] += old is None
        if set(stored["metadata"].get("finalizers", ())) - {_JOB_CONTROLLERS_FINALIZER}:
            self.breach("harmless", f"{pod.name} has a finalizer")
        if pod.evicted and not (old and old.evicted):
            self.counts["evictions"] += 1
            if self.absent or pod.quota is None:
                self.breach("harmless", f"{pod.name} was evicted")
        if pod.quota is None:
            if pod.gated:
                self.breach("harmless", f"{pod.name} is outside every quota, and gated")
        elif pod.holds and not self.uninstalling:
            if not (old and old.holds):
                self._check_admission(pod)
            if pod.node and not (old and old.node) and self.quotas[pod.quota].gpus:
                self._check_model(pod)

    def _check_admission(self, pod):
        self._admissions[pod.name] = Admission(len(self._admissions), self.deleted)
        if pod.path is None:
            self.counts["pods that got in unseen"] += 1
            over = [q for q in self._path(pod.quota) if self.used(q) > self.quotas[q].max]
            what = f"{pod.name} got in unseen" + (f", and took {over[0]} above max" if over else "")
            if over or self.deleted != WEBHOOK:
                self.breach("ceiling", what, self._if_deleted(WEBHOOK))
            return
        self.counts["fast admissions" if pod.path == "fast" else "releases"] += 1
        if pod.quota in self.paused:
            self.breach("ceiling", f"{pod.name} started in a paused quota")
        for quota in self._path(pod.quota):
            used, most = self.used(quota, admitted_only=True), self.quotas[quota].max
            self.counts["admissions that reached a max"] += used == most
            # A child that is gone counts toward no parent.
            deleted = None if quota == pod.quota else self._if_deleted(QUOTAS)
            if used > most and pod.path == "fast" and self._may_land_late():
                self._lands_late(pod)
            elif used > most:
                what = f"{pod.name} took {quota} to {used}, above its {most}"
                self.breach("ceiling", what, deleted)

    def _check_model(self, pod):
        """By the node that it got, whatever was written into it."""
        key = _FLAVOR + pod.node
        there = [p for p in self._holding(pod.quota, key) if self._is_known(p)]
        most = self.quotas[pod.quota].gpus[key]
        self.counts["pods that reached a flavor's max"] += len(there) == most
        if len(there) <= most or pod not in there:
            return
        if pod.path == "fast" and self._may_land_late():
            self._lands_late(pod)
        else:
            what = f"{pod.name} took {pod.quota} to {len(there)} {pod.node}, above its {most}"
            self.breach(
                "ceiling", what, FLAVORS if self._lacked_flavors(pod, there, most) else None
            )

    def _lacked_flavors(self, pod, there, most):
        """It started without them, or pods that did so after it have taken its place."""
        own = self._admissions[pod.name]
        others = (self._admissions[each.name] for each in there)
        overtook = sum(each.without == FLAVORS and each.number > own.number for each in others)
        return own.without == FLAVORS or len(there) - overtook <= most

    def _is_known(self, pod):
        """Whether quotagate must have counted it."""
        return (pod.path or pod.name in self._adopted) and pod.name not in self._late

    def _holding(self, quota, key):
        pods = [pod for pod in list(self.pods.values()) if pod.holds and pod.quota == quota]
        return [pod for pod in pods if key == f"{_FLAVOR}{pod.node}" or not key.startswith(_FLAVOR)]

    def _if_deleted(self, what):
        return what if self.deleted == what else None

    def _lands_late(self, pod):
        self._late[pod.name] = time.monotonic() + _EVICTION_SECONDS
        self.counts["pods that landed above max after a crash"] += 1

    def leader_lost(self):
        """A create that it had admitted may still land: the one exception to the ceiling."""
        self._lost_at = time.monotonic()

    def _may_land_late(self):
        return self._lost_at is not None and time.monotonic() - self._lost_at < _CREATE_SECONDS

    def _check_late_pods(self):
        for name, deadline in list(self._late.items()):
            pod = self.pods.get(name)
            if pod is None or not pod.holds:
                del self._late[name]
            elif time.monotonic() > deadline:
                del self._late[name]
                self.breach("ceiling", f"{name} landed above max and was not evicted")

    def _path(self, quota):
        while quota:
            yield quota
            quota = self.quotas[quota].parent


def _can_never_start(pod):
    """The API server binds no pod that is being deleted."""
    return "deletionTimestamp" in pod["metadata"] and not pod["spec"].get("nodeName")
