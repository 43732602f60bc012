"""The settings that shape decisions. `serve`, `plan`, `validate` and `simulate` share them."""

import math
from typing import Any

from quotagate.api.gpus.table import Conversion, parse_conversions
from quotagate.api.objects import typed
from quotagate.api.plugins.builtin import Surcharge
from quotagate.api.pods.placement import LabelSelector
from quotagate.api.quotas.quota import is_pod_resource
from quotagate.api.quotas.reserved import UNLIMITED
from quotagate.common.errors import InputError, did_you_mean, parse_entries, quoted, within
from quotagate.engine.model.amounts import NOTHING, Amounts, format_amounts
from quotagate.engine.model.policy import AUTO, Policy
from quotagate.files.names import namespace_refusal
from quotagate.settings.kinds import (
    DURATION,
    NAMES,
    PAIRS,
    RESOURCES,
    SWITCH,
    Kind,
    as_structure,
    as_text,
    choice,
    integer,
    optional,
    text,
)
from quotagate.settings.model import Setting
from quotagate.workloads.kinds.custom import parse_rows
from quotagate.workloads.model import Kind as OwnerKind

_POLICY = Policy()
_SURCHARGE_FIELDS = ("add", "selector", "runtime-class")
_QUOTA_MAX = RESOURCES._replace(show=lambda m: "no limit" if m == UNLIMITED else format_amounts(m))


def _surcharges(value: object) -> tuple[Surcharge, ...]:
    entries = as_structure(value) or []
    return parse_entries(entries, _surcharge, "[{runtime-class: kata, add: {memory: 256Mi}}]")


def _surcharge(entry: object) -> Surcharge:
    if not isinstance(entry, dict) or "add" not in entry:
        raise InputError("it needs `add`, the resources to add to a pod's charge")
    for field in entry.keys() - _SURCHARGE_FIELDS:
        raise InputError(f"{quoted(field)} is not a field{did_you_mean(field, _SURCHARGE_FIELDS)}")
    with within("selector"):
        selector = typed(entry.get("selector", {}), LabelSelector).selector()
    runtime_class = as_text(entry["runtime-class"]) if "runtime-class" in entry else None
    with within("add"):
        return Surcharge(_whole(RESOURCES.parse(entry["add"])), selector, runtime_class)


def _whole(amounts: Amounts) -> dict[str, int]:
    return {resource: math.ceil(amount) for resource, amount in amounts.items()}


def _plugin_options(value: object) -> dict[str, dict[str, Any]]:
    return typed(as_structure(value) or {}, dict[str, dict[str, Any]])


def _packed(value: object) -> tuple[str, ...]:
    # YAML reads a bare `off` as false.
    names = ("none",) if value is False else tuple(dict.fromkeys(NAMES.parse(value)))
    if names in (("none",), ("off",)):
        return ()
    for name in names:
        if name != AUTO and (not is_pod_resource(name) or "=" in name):
            raise InputError(
                f"{quoted(name)} is not the name of a resource, such as nvidia.com/gpu; "
                "give such names, auto, or none alone"
            )
    return names


def _namespaces(value: object) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(NAMES.parse(value)))
    for name in names:
        if namespace_refusal(name):
            raise InputError(f"no namespace can be named {quoted(name)}")
    return names


def _half_life(value: object) -> float:
    if (seconds := DURATION.parse(value)) < 1:
        raise InputError("it must be 1s or more, such as 168h; leave it out to switch it off")
    return seconds


def _switch(name: str, default: bool, meaning: str) -> Setting[bool]:
    return Setting(name, SWITCH, default, meaning)


def _duration(name: str, default: float, meaning: str) -> Setting[float]:
    return Setting(name, DURATION, default, meaning)


CAPACITY: Setting[Amounts] = Setting(
    "capacity", RESOURCES, NOTHING, "Use this in place of the nodes' total, for what it names."
)
SCALE_MIN = _switch(
    "scale-min", _POLICY.scale_min, "Shrink mins in proportion when they exceed the capacity."
)
GUARANTEE_USAGE = _switch(
    "guarantee-usage", _POLICY.guarantee_usage, "Lend no min, and never take back what is in use."
)
ENFORCE_RUNTIME = _switch(
    "enforce-runtime", _POLICY.enforce_runtime, "Hold quotas to their share. Off checks max alone."
)
LEND_LEFTOVERS = _switch(
    "lend-leftovers", _POLICY.lend_leftovers, "Lend room that no quota can use within its share."
)
USAGE_HALF_LIFE = Setting(
    "usage-half-life",
    optional(DURATION._replace(parse=_half_life)),
    _POLICY.usage_half_life,
    "Let past borrowing lower a quota's weight, and count half after this long. Off if not set.",
)
CHECK_NODES = _switch(
    "check-nodes", _POLICY.check_nodes, "Take into account whether a node can fit a pod."
)
PACK = Setting(
    "pack",
    NAMES._replace(metavar="RESOURCE,...", parse=_packed),
    _POLICY.pack,
    "Steer pods that ask for one of these resources to the fullest node that fits. auto is every "
    "extended resource and device class that a quota names; none turns it off.",
)

BIND_NAMESPACES = _switch(
    "bind-namespaces", _POLICY.bind_namespaces, "Bind pods with no quota label by their namespace."
)
UNKNOWN_QUOTA = Setting(
    "unknown-quota",
    choice("wait", "default"),
    _POLICY.unknown_quota,
    "Whether a pod that names a missing quota waits for it, or goes to the default quota.",
)
PODS_IN_PARENTS = _switch(
    "pods-in-parents", _POLICY.pods_in_parents, "Let pods bind to a parent quota."
)
CAP_DEFAULT_QUOTA = _switch(
    "cap-default-quota", _POLICY.cap_default_quota, "Hold the default quota's pods to its max."
)
RESTRICT_NAMESPACES = _switch(
    "restrict-namespaces",
    _POLICY.restrict_namespaces,
    "Let a pod name a quota only if that binds or allows the pod's namespace, or is stored there "
    "and binds none.",
)
SYSTEM_NAMESPACES = Setting(
    "system-namespaces",
    NAMES._replace(metavar="NAMESPACE,...", parse=_namespaces),
    _POLICY.system_namespaces,
    "Exempt these as kube-system is: their pods are never held, and their DaemonSets' and "
    "system-critical pods are never evicted.",
)

RECLAIM = Setting(
    "reclaim",
    choice("share", "min", "off"),
    _POLICY.reclaim,
    "How far a waiting pod may take room back from borrowers.",
)
DISPLACE = Setting(
    "displace",
    SWITCH._replace(show=lambda _: "on, unless --reclaim off"),
    _POLICY.displace,
    "Let a pod evict pods of lower priority in its own quota.",
)
MOVE = _switch(
    "move",
    _POLICY.move,
    "Move replicas and young jobs to other nodes, for a workload within its min that fits on none.",
)
RECLAIM_DELAY = _duration(
    "reclaim-delay",
    _POLICY.reclaim_delay,
    "How long a reclaim waits before it evicts; longer if hours of work would be lost.",
)
MIN_RUN_TIME = _duration(
    "min-run-time", _POLICY.min_run_time, "How long a pod runs before it may be evicted."
)
EVICTIONS_PER_MINUTE = Setting(
    "evictions-per-minute", integer(1), _POLICY.evictions_per_minute, "The most evictions a minute."
)
REVOKE_AFTER = Setting(
    "revoke-after",
    optional(DURATION),
    _POLICY.revoke_after,
    "Evict down to runtime after this long over it, even with nobody waiting. Off if not set.",
)
RECLAIM_DEADLINE = Setting(
    "reclaim-deadline",
    optional(DURATION),
    _POLICY.reclaim_deadline,
    "The longest that a workload within its min waits for borrowers. To keep it, grace periods are "
    "cut short and disruption budgets are overruled. off turns it off.",
)
MAX_PATIENCE = _duration(
    "max-patience",
    _POLICY.max_patience,
    "The longest that a reclaim waits for room to come free, if it would lose hours of work.",
)
NODE_GRACE = _duration(
    "node-grace",
    _POLICY.node_grace,
    "How long a node may be cordoned or not ready before its idle room leaves the capacity.",
)
HOLD_AFTER = _duration(
    "hold-after",
    _POLICY.hold_after,
    "How long smaller pods may pass one before room is held for it.",
)
MAX_GANG_HOLD = _duration(
    "max-gang-hold",
    _POLICY.max_gang_hold,
    "The longest that room is held for a gang's pods that do not exist yet.",
)
UNSCHEDULABLE_TIMEOUT = _duration(
    "unschedulable-timeout",
    _POLICY.unschedulable_timeout,
    "How long a released pod that finds no node keeps room from other quotas.",
)
TERMINATING_TIMEOUT = _duration(
    "terminating-timeout",
    _POLICY.terminating_timeout,
    "How long past its grace period a Terminating pod is still charged.",
)

INFER_GANGS = _switch(
    "infer-gangs", True, "Treat the pods of a JobSet, a PyTorchJob and their like as one gang."
)
WORKLOAD_KINDS: Setting[tuple[OwnerKind, ...]] = Setting(
    "workload-kinds",
    Kind("YAML", lambda value: parse_rows(as_structure(value) or []), lambda _: ""),
    (),
    "More kinds of owner: a list of {apiVersion, kind, roles, plural, suspend, gang}.",
)

IGNORE_TERMINATING = _switch(
    "ignore-terminating", False, "Stop charging a pod as soon as its deletion starts."
)
IGNORE_OVERHEAD = _switch("ignore-overhead", False, "Do not charge a pod's spec.overhead.")
REPLACE_RESOURCES = _switch(
    "replace-resources", False, "Honour the pod annotation pod.koordinator.sh/replace-resources."
)
RENAME_RESOURCES: Setting[dict[str, str]] = Setting(
    "rename-resources", PAIRS, {}, "Count a resource under another name, besides Koordinator's own."
)
GPU_FRACTIONS: Setting[tuple[Conversion, ...]] = Setting(
    "gpu-fractions",
    Kind("YAML", lambda value: parse_conversions(as_structure(value) or []), lambda _: ""),
    (),
    "More resources that are parts of a GPU: a list of {whole-card, gpu, cards}.",
)
NODE_RESERVATIONS = _switch(
    "node-reservations", True, "Take node.koordinator.sh/reservation off a node's capacity."
)
KOORDINATOR_PRIORITY = _switch(
    "koordinator-priority",
    False,
    "Give a pod with no priority that of its koordinator.sh/priority-class label.",
)
PREEMPTION_POLICY_LABEL = _switch(
    "preemption-policy-label",
    False,
    "Honour the pod label scheduling.koordinator.sh/preemption-policy.",
)
SURCHARGES: Setting[tuple[Surcharge, ...]] = Setting(
    "surcharges",
    Kind("YAML", _surcharges, lambda _: ""),
    (),
    "Add to the charge of some pods: a list of {add, selector, runtime-class}.",
)
PLUGINS: Setting[tuple[str, ...]] = Setting(
    "plugins", NAMES, (), "The installed plug-ins to run, in order."
)
PLUGIN_OPTIONS: Setting[dict[str, dict[str, Any]]] = Setting(
    "plugin-options",
    Kind("YAML", _plugin_options, lambda _: ""),
    {},
    "A map from a plug-in's name to its options.",
)

QUOTA_RULES = Setting(
    "quota-rules",
    choice("refuse", "warn"),
    "refuse",
    "With warn, store a quota that conflicts only with others, so a tree applies in any order.",
)
CHANGE_RESOURCE_KEYS = _switch(
    "change-resource-keys", False, "Let a child's max name fewer resources than its parent's."
)
REWRITE_KOORD_SCHEDULER = _switch(
    "rewrite-koord-scheduler", True, "Send new pods that name koord-scheduler to the default one."
)
REFUSE_AT_CREATION = _switch(
    "refuse-at-creation",
    False,
    "Refuse a new pod whose quota is missing or would be asked for more than its max.",
)
RESERVED_NAMESPACE = Setting(
    "reserved-namespace",
    text("NAMESPACE"),
    "koordinator-system",
    "Where the root, system and default quotas are created.",
)
DEFAULT_QUOTA_MAX = Setting(
    "default-quota-max", _QUOTA_MAX, UNLIMITED, "The max that the default quota is created with."
)
SYSTEM_QUOTA_MAX = Setting(
    "system-quota-max", _QUOTA_MAX, UNLIMITED, "The max that the system quota is created with."
)

SETTINGS: tuple[Setting[Any], ...] = tuple(
    value for value in list(globals().values()) if isinstance(value, Setting)
)
