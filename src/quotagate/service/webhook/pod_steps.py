"""What the pod webhook changes and refuses before the question of room comes up.

A change is made in place, so that the pod is read as it will be stored, and returned as a patch.
"""

from collections.abc import Callable

import msgspec

from quotagate.api import keys
from quotagate.api.objects import PodObject, decode
from quotagate.api.own_objects import DAEMON_SET_CONTROLLERS
from quotagate.api.pods.node_affinity import steering, with_required
from quotagate.engine.model.decisions import Membership, Reason, Release
from quotagate.engine.model.objects import Pod
from quotagate.kube.objects import Json
from quotagate.service.informers.live_state import LiveState
from quotagate.service.webhook.review import Request, pointer

# Returns why the pod may not be created, if there is a reason.
Check = Callable[[Request[PodObject], Pod, Membership], str | None]

_DEFAULT_SCHEDULER = "default-scheduler"


def use_default_scheduler(pod: PodObject) -> list[Json]:
    if pod.spec.scheduler_name != keys.KOORD_SCHEDULER:
        return []
    pod.spec.scheduler_name = _DEFAULT_SCHEDULER
    return [{"op": "add", "path": pointer("spec", "schedulerName"), "value": _DEFAULT_SCHEDULER}]


def steer(pod: PodObject, release: Release) -> list[Json]:
    """What a release would write, for a pod that is admitted with no gate."""
    if pod.spec.node_name or not (release.require or release.prefer or release.prefer_node):
        return []
    written = {"nodeSelector": pod.spec.node_selector, "affinity": pod.spec.affinity}
    spec = {field: decode(value, Json) for field, value in written.items()}
    return [
        {"op": "add", "path": pointer("spec", field), "value": value}
        for field, value in steering(spec, release).items()
    ]


def may_use_quota(_: Request[PodObject], pod: Pod, membership: Membership) -> str | None:
    """A quota that is unknown or broken may yet come right, so its pods wait instead."""
    wait = membership.refusal
    final = wait and wait.reason in (Reason.PARENT_QUOTA, Reason.NAMESPACE_NOT_ALLOWED)
    return wait.clause if wait and final else None


def is_what_it_claims(request: Request[PodObject], pod: Pod, membership: Membership) -> str | None:
    if not (pod.exempt or pod.daemon) or not membership.gated:
        return None
    user = request.user_info.username
    if request.object and keys.MIRROR in request.object.metadata.annotations:
        kind, maker, genuine = "mirror pod", "its node", user == f"system:node:{pod.node}"
    else:
        kind, maker = "DaemonSet's pod", "the DaemonSet controller"
        genuine = user in DAEMON_SET_CONTROLLERS
    if genuine:
        return None
    return f"quota {membership.quota} has other rules for a {kind}, so only {maker} may create one"


def confine_to_pool(state: LiveState, pod: PodObject, membership: Membership) -> list[Json]:
    """A DaemonSet's pod is left alone: on the other nodes it would be Pending for ever."""
    selector = state.profiles.selector_of(membership.quota)
    if not selector or (read := state.reader.pod(pod)).exempt or read.daemon:
        return []
    affinity = with_required(decode(pod.spec.affinity, Json), selector)
    pod.spec.affinity = msgspec.Raw(msgspec.json.encode(affinity))
    return [{"op": "add", "path": "/spec/affinity", "value": affinity}]
