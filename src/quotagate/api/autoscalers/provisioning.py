"""ProvisioningRequests: what we write, and what their conditions say."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec

from quotagate.api import keys
from quotagate.api.objects import Condition, Fields, Json, typed
from quotagate.api.own_objects import own_metadata
from quotagate.api.pods.node_affinity import steering
from quotagate.engine.model.autoscaling import Answer, NodeRequest, WantedPods
from quotagate.engine.model.decisions import Release
from quotagate.engine.model.selectors import Selector

ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
PREFIX = "quotagate-"

_LONGEST_CAUSE = 80
# All that the scheduler's filters read. The rest, such as `env`, may hold secrets.
_POD_FIELDS = (
    *("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "overhead"),
    *("resources", "resourceClaims", "runtimeClassName", "priorityClassName", "hostNetwork"),
)
_CONTAINER_FIELDS = ("name", "image", "resources", "ports", "restartPolicy")
_VOLUMES_THAT_BIND = {"persistentVolumeClaim", "ephemeral"}


class _Status(Fields):
    conditions: tuple[Condition, ...] = ()


class _Object(Fields):
    status: _Status = msgspec.field(default_factory=_Status)


class Reply(NamedTuple):
    answer: Answer
    cause: str = ""


def name_of(request: NodeRequest) -> str:
    """The next leader finds the same one. Its spec cannot change, so another has another name."""
    wanted = [(each.number, each.require) for each in request.pod_sets]
    return PREFIX + sha256(repr((sorted(request.uids), wanted)).encode()).hexdigest()[:16]


def _metadata(name: str, request: NodeRequest) -> Json:
    """Kubernetes deletes it with the gang's first pod, even if we are not running."""
    pod = request.pod_sets[0].like
    metadata = own_metadata(name, pod.namespace)
    metadata["annotations"][keys.GANG] = request.gang.partition("/")[2]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    return metadata | {"ownerReferences": [owner]}


def template_manifest(
    name: str, request: NodeRequest, wanted: WantedPods, pod: Json, pool: Selector
) -> Json:
    stored = pod["spec"]
    spec = {field: stored[field] for field in _POD_FIELDS if field in stored}
    for field in ("containers", "initContainers"):
        spec[field] = [
            {k: c[k] for k in _CONTAINER_FIELDS if k in c} for c in stored.get(field, ())
        ]
    spec["volumes"] = [
        each for each in stored.get("volumes", ()) if each.keys() & _VOLUMES_THAT_BIND
    ]
    spec |= steering(spec, Release(wanted.like, request.quota, require=wanted.require), pool)
    template = {"metadata": {"labels": pod["metadata"].get("labels", {})}, "spec": spec}
    return {"metadata": _metadata(name, request), "template": template}


def request_manifest(request: NodeRequest, templates: Sequence[str]) -> Json:
    pod_sets = [
        {"count": wanted.number, "podTemplateRef": {"name": name}}
        for wanted, name in zip(request.pod_sets, templates, strict=True)
    ]
    spec = {"provisioningClassName": ATOMIC_SCALE_UP, "podSets": pod_sets}
    return {"metadata": _metadata(name_of(request), request), "spec": spec}


def read_reply(manifest: Json) -> Reply:
    """`Provisioned` means that the nodes have been ordered, not that they are there."""
    said = {each.type: each for each in typed(manifest, _Object).status.conditions}
    true = {kind for kind, each in said.items() if each.status == "True"}
    if failure := next(
        (said[kind] for kind in ("Failed", "CapacityRevoked") if kind in true), None
    ):
        return Reply(Answer.REFUSED, failure.reason[:_LONGEST_CAUSE])
    if "Provisioned" in true:
        return Reply(Answer.ON_THEIR_WAY)
    if (provisioned := said.get("Provisioned")) and provisioned.reason == "CapacityIsNotFound":
        return Reply(Answer.REFUSED, provisioned.reason)
    return Reply(Answer.ACCEPTED if "Accepted" in true else Answer.ASKED)
