"""What the admission policies refuse, in CEL. The API server runs them, so they outlast us."""

from quotagate.api import keys
from quotagate.api.annotations import format_json
from quotagate.api.gpus.table import KAI
from quotagate.api.own_objects import DAEMON_SET_CONTROLLERS, WEBHOOK_CONFIGURATION
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, MUTATING_WEBHOOKS, Resource

# All that is read from a pod's metadata to charge, rank, group or spare it.
GUARDED_LABELS = (
    keys.QUOTA_NAME,
    keys.PREEMPTIBLE,
    *keys.GANG_LABELS,
    keys.PRIORITY_CLASS,
    keys.QOS_CLASS,
    keys.PREEMPTION_POLICY,
)
GUARDED_ANNOTATIONS = (
    keys.ADMISSION,
    *keys.GANG_ANNOTATIONS,
    keys.REPLACE_RESOURCES,
    keys.MIRROR,
    keys.GANG,
    keys.TOPOLOGY,
    keys.PREFERRED_TOPOLOGY,
    keys.MAX_RUN_TIME,
    *KAI.keys,
)

# By field, as CEL lists.
_GUARDED = {"labels": format_json(GUARDED_LABELS), "annotations": format_json(GUARDED_ANNOTATIONS)}
_CREATING = "request.operation == 'CREATE'"


def _may(verb: str, resource: Resource, name: str = "") -> str:
    target = f"authorizer.group('{resource.group}').resource('{resource.plural}')"
    return target + (f".name('{name}')" if name else "") + f".check('{verb}').allowed()"


def _refusal(unless: str, message: str, naming: str = "") -> Json:
    """Variables are lazy, so the caller's rights are looked up only for a breach."""
    validation = {
        "expression": f"{unless} || variables.trusted",
        "message": message,
        "reason": "Forbidden",
    }
    if naming:
        validation["messageExpression"] = f"{format_json(message + ': ')} + {naming}"
    return validation


def _policy(validations: list[Json], **variables: str) -> Json:
    # Whoever may do either could lift any quota anyway. quotagate needs the first, under any name.
    switch_off = _may("patch", MUTATING_WEBHOOKS, WEBHOOK_CONFIGURATION)
    variables["trusted"] = f"{switch_off} || {_may('update', ELASTIC_QUOTAS)}"
    return {
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "validations": validations,
    }


def _only_if(expression: str) -> Json:
    """The API server converts the objects once for this, and three times for the validations."""
    return {"matchConditions": [{"name": "may-be-a-breach", "expression": expression}]}


def _guarded_keys(differs: str) -> str:
    """The guarded keys k for which `differs` holds, with FIELD for labels or annotations."""
    return " + ".join(
        f"{guarded}.filter(k, {differs.replace('FIELD', field)})"
        for field, guarded in _GUARDED.items()
    )


def _gated(pod: str) -> str:
    return f"{pod}.spec.?schedulingGates.orValue([]).exists(g, g.name == '{keys.GATE}')"


def _of_daemon_set(pod: str) -> str:
    owners = f"{pod}.metadata.?ownerReferences.orValue([])"
    kind = "o.kind == 'DaemonSet' && o.apiVersion == 'apps/v1'"
    return f"{owners}.exists(o, {kind} && o.?controller.orValue(false))"


def _sizes(pod: str) -> str:
    return f"{pod}.spec.containers.map(c, c.?resources.orValue({{}}))"


_SAME_METADATA = " && ".join(
    f"object.metadata.?{field} == oldObject.metadata.?{field}"
    for field in ("labels", "annotations", "ownerReferences")
)
_PLAIN_STATUS = f"request.?subResource.orValue('') == 'status' && {_SAME_METADATA}"
_CARRIED = _guarded_keys("object.metadata.?FIELD[?k].hasValue()")
# Every binding pays for this, and most have no keys to go through.
_CARRIES_ANY = " || ".join(
    f"has(object.metadata.{field}) && object.metadata.{field}.exists(k, k in {guarded})"
    for field, guarded in _GUARDED.items()
)

# Our own releases would pass every rule, and there is one for each pod that has waited.
_TRUSTED_RELEASE = (
    f"!({_CREATING}) && {_gated('oldObject')} && !{_gated('object')}"
    f" && {_may('patch', MUTATING_WEBHOOKS, WEBHOOK_CONFIGURATION)}"
)

GOVERNED_PODS = _only_if(f"!({_PLAIN_STATUS}) && !({_TRUSTED_RELEASE})") | _policy(
    [
        _refusal(
            f"{_CREATING} || !{_gated('oldObject')} || {_gated('object')}",
            f"only quotagate may remove the gate {keys.GATE}; "
            "kubectl describe pod says why the pod waits",
        ),
        _refusal(
            f"{_CREATING} || ({_SAME_METADATA}) || variables.changed == []",
            "a pod that a quota governs must be created again to change these keys",
            naming="variables.changed.join(', ')",
        ),
        _refusal(
            f"!{_of_daemon_set('object')} || (!({_CREATING}) && {_of_daemon_set('oldObject')})"
            f" || request.userInfo.username in {format_json(DAEMON_SET_CONTROLLERS)}",
            "a DaemonSet's pod has rules of its own, so only the DaemonSet controller may make one",
        ),
        _refusal(
            f"!({_CREATING}) || !object.metadata.?annotations[?'{keys.MIRROR}'].hasValue()"
            " || request.userInfo.username == 'system:node:' + object.spec.?nodeName.orValue('')",
            "no quota holds a mirror pod, so only its node may create one",
        ),
        # Before 1.32 a feature gate allowed this, with no subresource for the webhook to watch.
        _refusal(
            f"{_CREATING} || {_sizes('object')} == {_sizes('oldObject')}",
            "a pod that a quota governs can be resized only through pods/resize",
        ),
    ],
    changed=_guarded_keys("object.metadata.?FIELD[?k] != oldObject.metadata.?FIELD[?k]"),
)

# The API server copies a Binding's annotations and labels to the pod, unseen by pod admission.
BINDINGS = _only_if(_CARRIES_ANY) | _policy(
    [
        _refusal(
            "variables.carried == []",
            "a binding may not set these keys on its pod",
            naming="variables.carried.join(', ')",
        )
    ],
    carried=_CARRIED,
)

_QUOTA = f"metadata.?labels[?'{keys.QUOTA_NAME}'].orValue('')"
# Selectors pick the pods. A pod that names a reserved quota meets no webhook during an outage.
CLOSED_QUOTAS = _policy(
    [
        _refusal(
            f"(!({_CREATING}) && (object.{_QUOTA} == oldObject.{_QUOTA} || object.{_QUOTA} == ''))",
            "the quota is not open to pods of this namespace",
            naming=f"object.{_QUOTA}",
        )
    ]
)
