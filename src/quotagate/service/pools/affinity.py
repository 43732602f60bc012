"""Confines the pods of a pool's quotas to the pool's nodes."""

import msgspec

from quotagate.engine.binding import Binding
from quotagate.engine.selectors import Placement, Selector
from quotagate.kube.objects import Json
from quotagate.manifests.objects import PodObject, decode
from quotagate.manifests.profiles import confined_affinity
from quotagate.service.view.cluster import ClusterView


def confine_to_pool(view: ClusterView, pod: PodObject, binding: Binding) -> list[Json]:
    """A DaemonSet's pod is left alone: on the other nodes it would be Pending for ever."""
    selector = view.profiles.selector_of(binding.quota)
    if not selector or view.reader.pod(pod).exempt:
        return []
    affinity = confined_affinity(decode(pod.spec.affinity, Json), selector)
    pod.spec.affinity = msgspec.Raw(msgspec.json.encode(affinity))
    return [{"op": "add", "path": "/spec/affinity", "value": affinity}]


def is_confined(placement: Placement, selector: Selector) -> bool:
    """Not so for a pod that was gated before its quota or its profile existed."""
    return all(set(selector) <= set(term) for term in placement.affinity or [()])
