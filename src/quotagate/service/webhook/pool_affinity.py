"""Confines the pods of a pool's quotas to the pool's nodes."""

import msgspec

from quotagate.api.objects import PodObject, decode
from quotagate.api.pods.node_affinity import with_required
from quotagate.engine.model.decisions import Membership
from quotagate.kube.objects import Json
from quotagate.service.informers.live_state import LiveState


def confine_to_pool(state: LiveState, pod: PodObject, membership: Membership) -> list[Json]:
    """A DaemonSet's pod is left alone: on the other nodes it would be Pending for ever."""
    selector = state.profiles.selector_of(membership.quota)
    if not selector or (read := state.reader.pod(pod)).exempt or read.daemon:
        return []
    affinity = with_required(decode(pod.spec.affinity, Json), selector)
    pod.spec.affinity = msgspec.Raw(msgspec.json.encode(affinity))
    return [{"op": "add", "path": "/spec/affinity", "value": affinity}]
