"""The status that a real kubelet would report for a pod."""

import time

from quotagate.engine.model.wording import instant
from quotagate.kube.objects import Json

# The exit code after SIGKILL.
KILLED = 137
_SET_UP = ("PodReadyToStartContainers", "Initialized")
_READINESS = ("ContainersReady", "Ready")
_NEVER_STARTED: Json = {
    "terminated": {
        "exitCode": KILLED,
        "reason": "ContainerStatusUnknown",
        "message": "The container could not be located when the pod was terminated",
    }
}


def running(pod: Json) -> Json:
    now = _now()
    met = {c["type"] for c in pod["status"].get("conditions", ()) if c["status"] == "True"}
    is_ready = all(gate["conditionType"] in met for gate in pod["spec"].get("readinessGates", ()))
    started = [_condition(kind, "True", now) for kind in (*_SET_UP, "ContainersReady")]
    return {
        "phase": "Running",
        "startTime": now,
        "conditions": [*started, _condition("Ready", str(is_ready), now)],
        **_containers(pod, {"running": {"startedAt": now}}, now),
    }


def resized(pod: Json) -> Json | None:
    """The new status if the pod's containers were resized in place, else None."""
    status = pod["status"]
    wanted = {container["name"]: container.get("resources", {}) for container in _all(pod["spec"])}
    reported = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    # A cluster without in-place resize drops the field.
    if all(c.get("resources", wanted[c["name"]]) == wanted[c["name"]] for c in reported):
        return None
    started = status.get("startTime", _now())
    return _containers(pod, {"running": {"startedAt": started}}, started)


def finished(pod: Json, exit_code: int) -> Json:
    """Conditions merge by type, so an eviction's DisruptionTarget stays."""
    now = _now()
    started = pod["status"].get("startTime")
    state = _terminated(exit_code, started, now) if started else _NEVER_STARTED
    failed = state["terminated"]["exitCode"] != 0
    phase, reason = ("Failed", "PodFailed") if failed else ("Succeeded", "PodCompleted")
    return {
        "phase": phase,
        "conditions": [
            _condition("PodReadyToStartContainers", "False", now),
            *(_condition(kind, "False", now) | {"reason": reason} for kind in _READINESS),
        ],
        **_containers(pod, state, started),
    }


def _all(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", []), *spec["containers"]]


def _containers(pod: Json, state: Json, started: str | None) -> Json:
    spec = pod["spec"]
    done = _terminated(0, started, started) if started else _NEVER_STARTED
    return {
        "containerStatuses": [_container(each, state) for each in spec["containers"]],
        "initContainerStatuses": [
            _container(each, state if each.get("restartPolicy") == "Always" else done)
            for each in spec.get("initContainers", [])
        ],
    }


def _container(container: Json, state: Json) -> Json:
    resources = container.get("resources", {})
    return {
        "name": container["name"],
        "image": container.get("image", ""),
        "imageID": "",
        "restartCount": 0,
        "ready": "running" in state,
        "started": "running" in state,
        "state": state,
        # The API server refuses to resize a pod whose kubelet does not report these.
        "resources": resources,
        "allocatedResources": resources.get("requests", {}),
    }


def _terminated(exit_code: int, started: str, ended: str) -> Json:
    reason = "Error" if exit_code else "Completed"
    times = {"startedAt": started, "finishedAt": ended}
    return {"terminated": {"exitCode": exit_code, "reason": reason, **times}}


def _condition(kind: str, status: str, now: str) -> Json:
    return {"type": kind, "status": status, "lastTransitionTime": now}


def _now() -> str:
    return instant(time.time())
