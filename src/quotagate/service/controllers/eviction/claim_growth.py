"""Evicts a pod whose claim was replaced by a larger one after its quota had admitted it."""

import asyncio
import logging
import time

from quotagate.engine.model.objects import Pod
from quotagate.engine.model.policy import TIME_TO_STOP
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import PODS
from quotagate.service.controllers.events import Events
from quotagate.service.informers.live_state import LiveState

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 10
_MESSAGE = (
    "Evicted: its ResourceClaim was replaced by a larger one after its quota had admitted it. "
    "A new pod will wait its turn at the new size."
)


async def evict_outgrown(client: Client, state: LiveState, events: Events) -> None:
    async def evict(pod: Pod) -> None:
        try:
            if state.policy.reclaim_deadline is None:
                await client.evict(pod.name, pod.namespace, pod.uid)
            else:
                # No disruption budget or long grace period keeps devices that were never granted.
                grace = max(min(int(pod.grace), TIME_TO_STOP), 1)
                await client.delete(PODS, pod.name, pod.namespace, uid=pod.uid, grace_seconds=grace)
        except KubeError as error:
            log.warning("cannot evict a pod whose claim grew: %s", error, extra={"pod": pod.key})
        else:
            events.emit(PODS, pod, "ClaimReplaced", _MESSAGE)

    tried: dict[str, float] = {}
    while True:
        outgrown, now = state.pods.dependents.outgrown, time.monotonic()
        tried = {uid: then for uid, then in tried.items() if now - then < _RETRY_SECONDS}
        for uid in outgrown - tried.keys():
            if (pod := state.engine.pod(uid)) and pod.grace_ends is None:
                tried[uid] = now
                await evict(pod)
        await asyncio.sleep(_POLL_SECONDS)
