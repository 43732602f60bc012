"""The writes that take pods from a workload without failing it, and those that undo them."""

from quotagate.api import keys as ours
from quotagate.api.objects import Json
from quotagate.engine.model.wording import instant
from quotagate.kube.objects import FIELD_MANAGER
from quotagate.workloads import keys


def suspending(stored: Json, path: str, cause: str) -> Json:
    """One write both suspends and marks, so that whoever comes after us can finish."""
    return _marking(stored, cause) | _nested(path, True)


def resuming(stored: Json, path: str) -> Json | None:
    """None if it has no mark. A suspension that a user has taken over loses only the mark."""
    if mark_of(stored) is None:
        return None
    is_ours = is_suspended(stored, path) and _managers(stored, path) <= {FIELD_MANAGER}
    return _marking(stored, None) | (_nested(path, False) if is_ours else {})


def trial(uid: str, path: str) -> Json:
    """For a dry run, which shows whether a suspension would be stored."""
    return {"metadata": {"uid": uid}} | _nested(path, True)


def noting_refusal(uid: str, why: str | None) -> Json:
    """On the owner, so that every replica and every command knows."""
    return {"metadata": {"uid": uid, "annotations": {ours.CANNOT_SUSPEND: why}}}


def disrupting(uid: str, message: str, now: float) -> Json:
    """For a pod's status. Kubernetes takes the condition back if the pod stays for two minutes."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByQuotagate",
        "message": message,
        "lastTransitionTime": instant(now),
    }
    return {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}


def mark_of(stored: Json) -> str | None:
    mark: str | None = (stored["metadata"].get("annotations") or {}).get(ours.SUSPENDED)
    return mark


def is_suspended(stored: Json, path: str) -> bool:
    return _at(stored, path.split(".")) is True


def untracking(stored_pod: Json) -> Json | None:
    """The Job controller counts the end of a pod only if it has this finalizer.

    Without it the pod costs no retry and causes no back-off, as when its Job is suspended.
    """
    metadata, phase = stored_pod["metadata"], stored_pod.get("status", {}).get("phase")
    if keys.JOB_TRACKING not in metadata.get("finalizers", ()):
        return None
    if phase in ("Succeeded", "Failed") or "deletionTimestamp" in metadata:
        return None
    return {
        "metadata": {
            "resourceVersion": metadata["resourceVersion"],
            "$deleteFromPrimitiveList/finalizers": [keys.JOB_TRACKING],
            "annotations": {ours.UNTRACKED: "true"},
        }
    }


def tracking(uid: str) -> Json:
    """For a pod that was not evicted after all."""
    undone = {"finalizers": [keys.JOB_TRACKING], "annotations": {ours.UNTRACKED: None}}
    return {"metadata": {"uid": uid} | undone}


def _marking(stored: Json, mark: str | None) -> Json:
    version = stored["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "annotations": {ours.SUSPENDED: mark}}}


def _nested(path: str, value: bool) -> Json:
    first, _, rest = path.partition(".")
    return {first: _nested(rest, value) if rest else value}


def _at(value: object, steps: list[str]) -> object:
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _managers(stored: Json, path: str) -> set[str]:
    steps = ["fieldsV1", *(f"f:{step}" for step in path.split("."))]
    entries = stored["metadata"].get("managedFields") or ()
    return {entry.get("manager", "") for entry in entries if _at(entry, steps) is not None}
