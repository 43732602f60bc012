"""What a pod asks for and where it may run, worked out once for all the pods that are alike."""

import msgspec
from msgspec.structs import replace

from quotagate.api.objects import PodObject
from quotagate.api.pods.placement import claims_volumes, read_placement
from quotagate.api.pods.requests import Requests, effective_requests
from quotagate.engine.model.selectors import Placement

# A workload's pods come together, in a list as in a burst, so a short memory is enough.
_MOST_REMEMBERED = 512
_LONGEST_KEY = 8192

_encode = msgspec.json.Encoder().encode
_recent: dict[bytes, tuple[Requests, Placement]] = {}


def read_shape(pod: PodObject) -> tuple[Requests, Placement]:
    """Raises InputError."""
    status, resize = pod.status, pod.condition("PodResizePending")
    key = _encode(
        (
            # The volume of a pod's token has a name of its own in each pod.
            replace(pod.spec, node_name=None, scheduling_gates=(), volumes=()),
            claims_volumes(pod.spec),
            status.container_statuses,
            status.init_container_statuses,
            status.resources,
            status.allocated_resources,
            resize and resize.reason,
        )
    )
    if (shape := _recent.get(key)) is None:
        shape = effective_requests(pod), read_placement(pod.spec)
        if len(_recent) >= _MOST_REMEMBERED:
            _recent.clear()
        if len(key) <= _LONGEST_KEY:
            _recent[key] = shape
    return shape
