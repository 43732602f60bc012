"""Notes on an owner that its pods are moved, so that no later leader moves them again that day."""

from quotagate.api import keys
from quotagate.engine.model.decisions import PodEviction
from quotagate.engine.model.wording import instant
from quotagate.kube.client import Client
from quotagate.kube.resources import DEPLOYMENTS
from quotagate.state.cluster import ClusterState


async def record_move(client: Client, state: ClusterState, eviction: PodEviction) -> None:
    """Call it before the pod goes. Raises KubeError, and the pod must then stay."""
    pod, owner = eviction.pod, state.top_owner(eviction.pod.uid)
    if eviction.moved_at is None:
        return
    if owner and owner.kind.suspend:
        resource, name = owner.kind.resource, owner.name
    elif pod.deployment and not owner:
        resource, name = DEPLOYMENTS, pod.deployment
    else:
        # We may change no other kind. Its pods are moved only because they ask to be.
        return
    patch = {"metadata": {"annotations": {keys.MOVED_AT: instant(eviction.moved_at)}}}
    await client.patch(resource, name, pod.namespace, patch)
