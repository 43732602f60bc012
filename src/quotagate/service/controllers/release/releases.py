"""Removes our gate from the pods that the engine has admitted."""

import asyncio
import logging

from quotagate.api import keys
from quotagate.api.objects import PodObject, typed
from quotagate.api.pods.admission_annotation import stamp_for, ungating_patch
from quotagate.api.pods.node_affinity import steering
from quotagate.api.pods.placement import read_placement
from quotagate.api.pools.profile import is_confined
from quotagate.common.durations import format_duration
from quotagate.engine.model.decisions import Reason, Release
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.model.selectors import Selector
from quotagate.kube.client import Client, Patch
from quotagate.kube.errors import KubeError, NotLeading, tolerating
from quotagate.kube.objects import Json
from quotagate.kube.resources import PODS
from quotagate.service import clock
from quotagate.service.controllers.fair_queue import FairQueue
from quotagate.service.controllers.release.exclusions import Exclusions
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.registry import Metrics

log = logging.getLogger(__name__)

_WORKERS = 16
_RETRY_SECONDS = 1
_WORTH_RETRYING = (401, 408, 409, 429)


def _needs_stored_pod(release: Release) -> bool:
    """A patch replaces a list of affinity terms as a whole, so it must know those that are there.

    A pod that can preempt must also still be as it was when its node was found.
    """
    pod = release.pod
    extends_terms = release.prefer_node and pod.placement.has_preferences
    steers = release.avoid or release.require or release.prefer or extends_terms
    return bool(steers or pod.can_preempt)


def _was_narrowed(release: Release, stored: Json) -> bool:
    """Whoever may patch a gated pod may rule out more nodes for it."""
    now, then = read_placement(typed(stored, PodObject).spec), release.pod.placement
    return (now.node_selector, now.affinity) != (then.node_selector, then.affinity)


def _steered(patch: Json, stored: Json, release: Release, required: Selector) -> Json:
    version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
    spec = steering(stored["spec"], release, required)
    return {"metadata": patch["metadata"] | version, "spec": patch["spec"] | spec}


class Releases:
    def __init__(self, client: Client, state: LiveState, metrics: Metrics) -> None:
        self.queue: FairQueue[Release] = FairQueue()
        self._client = client
        self._exclusions = Exclusions(client)
        self._state = state
        self._metrics = metrics
        self._last_failure = ""
        # The pods whose release has had no final answer, and may yet get through.
        self._in_doubt: set[str] = set()

    @property
    def idle(self) -> bool:
        return self.queue.idle and not self._in_doubt

    def submit(self, release: Release) -> None:
        self.queue.put(release.quota, release)

    async def run(self) -> None:
        await self.queue.serve(self._release, _WORKERS)

    async def _release(self, release: Release) -> None:
        pod = release.pod
        self._in_doubt.discard(pod.uid)
        if self._state.engine.pod(pod.uid) is None:
            return
        said = self._state.pods.conditions.get(pod.uid)
        self._state.pods.expect(pod.uid)
        try:
            await self._ungate(release)
        except NotLeading:
            self._in_doubt.add(pod.uid)
        except KubeError as error:
            self._failed(release, error)
        else:
            waits = self._metrics.wait_seconds
            waited = max(clock.now() - pod.created, 0)
            waits.labels(release.quota, said.reason if said else Reason.QUEUED).observe(waited)

    async def _ungate(self, release: Release) -> None:
        pod = release.pod
        patch = ungating_patch(pod.uid)
        claimed = self._state.pods.dependents.claimed_by(pod.uid)
        if claimed or release.narrowed or not pod.tickets:
            # A gate that came with the manifest has no stamp, and a restart must see the release.
            stamp = stamp_for(pod, tickets=pod.tickets)._replace(
                claimed=claimed, gated_at=pod.gated_at, narrowed=release.narrowed
            )
            patch["metadata"]["annotations"] = {keys.ADMISSION: str(stamp)}
        if pod.max_run_time:
            # On the pod, where the guards keep it from being raised once others count on it.
            limit = format_duration(pod.max_run_time)
            patch["metadata"].setdefault("annotations", {})[keys.MAX_RUN_TIME] = limit
        if pod.quota and not pod.labels.get(keys.QUOTA_NAME):
            # It is its owner's, which was not yet known when the pod was created.
            patch["metadata"]["labels"] = {keys.QUOTA_NAME: pod.quota}
        pool = () if pod.daemon else self._state.profiles.selector_of(release.quota)
        if not (_needs_stored_pod(release) or (pool and not is_confined(pod.placement, pool))):
            patch["spec"] |= steering({}, release) if release.prefer_node else {}
            await self._patch(pod, patch)
            return
        nodes = self._state.engine.nodes if release.avoid else []
        required = pool + await self._exclusions.of(release, nodes, pool)
        if watched := self._as_watched(pod):
            with tolerating(409):
                await self._patch(pod, _steered(patch, watched, release, required))
                return
        stored = await self._client.get(PODS, pod.name, pod.namespace)
        if {"name": keys.GATE} not in stored["spec"].get("schedulingGates", ()):
            return
        if _was_narrowed(release, stored):
            self._refused(release, "its node selector or affinity had changed meanwhile")
        else:
            await self._patch(pod, _steered(patch, stored, release, required))

    def _as_watched(self, pod: Pod) -> Json | None:
        """What a release must know of the stored pod, where the watch has shown all of that."""
        latest, version = (
            self._state.engine.pod(pod.uid),
            self._state.pod_informer.version_of(pod.uid),
        )
        placement = pod.placement
        if not (latest and version and latest.stage is Stage.GATED):
            return None
        if latest.placement != placement or placement.affinity or placement.has_preferences:
            return None
        selector = {each.key: each.values[0] for each in placement.node_selector}
        return {"metadata": {"resourceVersion": version}, "spec": {"nodeSelector": selector}}

    async def _patch(self, pod: Pod, patch: Json) -> None:
        path = PODS.path(pod.name, pod.namespace)
        await self._client.request("PATCH", path, patch, content_type=Patch.STRATEGIC.value)

    def _failed(self, release: Release, error: KubeError) -> None:
        status = error.status or 503
        if status == 404:
            return
        if str(error) != self._last_failure and status != 409:
            self._last_failure = str(error)
            log.warning("cannot release a pod: %s", error, extra={"pod": release.pod.key})
        if status >= 500 or status in _WORTH_RETRYING:
            self._in_doubt.add(release.pod.uid)
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.submit, release)
        else:
            self._metrics.refused_writes.labels("release").inc()
            self._refused(release, str(error))

    def _refused(self, release: Release, cause: str) -> None:
        self._state.engine.release_refused(release.pod.uid, cause, clock.now())
        self._state.stir()
