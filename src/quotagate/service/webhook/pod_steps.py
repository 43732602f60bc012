"""What the pod webhook changes and refuses before the question of room comes up."""

from collections.abc import Callable

from quotagate.engine.binding import Binding
from quotagate.engine.decisions import Reason
from quotagate.engine.values import Pod
from quotagate.kube.objects import Json
from quotagate.manifests import keys
from quotagate.manifests.objects import PodObject
from quotagate.service.webhook.review import Request, pointer

# Changes the object in place, so that it is read as it will be stored, and returns the JSON patch.
Amendment = Callable[[PodObject, Binding], list[Json]]
# Returns why the pod may not be created, if there is a reason.
Check = Callable[[Request[PodObject], Pod, Binding], str | None]

_DEFAULT_SCHEDULER = "default-scheduler"
DAEMON_SET_CONTROLLERS = (
    "system:serviceaccount:kube-system:daemon-set-controller",
    "system:kube-controller-manager",
)


def use_default_scheduler(pod: PodObject, _: Binding) -> list[Json]:
    if pod.spec.scheduler_name != keys.KOORD_SCHEDULER:
        return []
    pod.spec.scheduler_name = _DEFAULT_SCHEDULER
    return [{"op": "add", "path": pointer("spec", "schedulerName"), "value": _DEFAULT_SCHEDULER}]


def may_use_quota(_: Request[PodObject], pod: Pod, binding: Binding) -> str | None:
    """A quota that is unknown or broken may yet come right, so its pods wait instead."""
    wait = binding.refusal
    final = wait and wait.reason in (Reason.PARENT_QUOTA, Reason.NAMESPACE_NOT_ALLOWED)
    return wait.message if wait and final else None


def is_what_it_claims(request: Request[PodObject], pod: Pod, binding: Binding) -> str | None:
    if not pod.exempt or not binding.gated:
        return None
    user = request.user_info.username
    if request.object and keys.MIRROR in request.object.metadata.annotations:
        kind, maker, genuine = "mirror pod", "its node", user == f"system:node:{pod.node}"
    else:
        kind, maker = "DaemonSet's pod", "the DaemonSet controller"
        genuine = user in DAEMON_SET_CONTROLLERS
    if genuine:
        return None
    return f"a {kind} is not held by quota {binding.quota}, so only {maker} may create one"
