"""The marks that keep a node from scale-down. We note which are ours, and remove only those."""

from collections.abc import Collection

from quotagate.api import keys
from quotagate.api.autoscalers.cluster_autoscaler import SCALE_DOWN_DISABLED
from quotagate.api.autoscalers.karpenter import DO_NOT_DISRUPT
from quotagate.api.objects import Json

MARKS = (DO_NOT_DISRUPT, SCALE_DOWN_DISABLED)


def marking(node: Json, marks: Collection[str]) -> Json | None:
    """One that an admin has set stays theirs, whatever its value."""
    annotations = node["metadata"].get("annotations", {})
    if not (added := [mark for mark in marks if mark not in annotations]):
        return None
    ours = ",".join(sorted({*_ours(annotations), *added}))
    return _patch(node, {**dict.fromkeys(added, "true"), keys.KEPT: ours})


def unmarking(node: Json) -> Json | None:
    annotations = node["metadata"].get("annotations", {})
    if keys.KEPT not in annotations:
        return None
    return _patch(node, dict.fromkeys([*_ours(annotations), keys.KEPT]))


def _ours(annotations: Json) -> list[str]:
    return [mark for mark in MARKS if mark in annotations.get(keys.KEPT, "").split(",")]


def _patch(node: Json, annotations: Json) -> Json:
    version = node["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "annotations": annotations}}
