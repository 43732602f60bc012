"""Koordinator's scheduler configuration and feature gates, as the settings that behave the same."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from quotagate.api.objects import Fields, Json, Named, typed
from quotagate.common.errors import InputError, did_you_mean, within
from quotagate.files.other_systems import SCHEDULER_SETTINGS
from quotagate.files.sources import Source
from quotagate.settings import decisions as ours
from quotagate.settings.kinds import SWITCH, as_text
from quotagate.settings.model import Setting

_GATES_FLAG = re.compile(r"--?feature-gates[= ]+[\"']?([A-Za-z0-9=, ]+=[A-Za-z01]+)")

_ARGUMENTS: dict[str, Setting[Any]] = {
    "enableRuntimeQuota": ours.ENFORCE_RUNTIME,
    "enableMinQuotaScale": ours.SCALE_MIN,
    "quotaGroupNamespace": ours.RESERVED_NAMESPACE,
    "defaultQuotaGroupMax": ours.DEFAULT_QUOTA_MAX,
    "systemQuotaGroupMax": ours.SYSTEM_QUOTA_MAX,
}
_ARGUMENTS_WITHOUT_EQUIVALENT = {
    "revokePodInterval": "decisions follow events, not a timer",
    "enableQueueHint": "a waiting pod is always retried on the event that makes room",
    "quotaSnapshotUpdateInterval": "there is no snapshot to refresh",
    "hookPlugins": "Go hooks cannot run here; write a Python plug-in",
}
# The value of each of these that we cannot match.
_FIXED_ARGUMENTS = {
    "enableCheckParentQuota": (False, "every ancestor's max is always checked"),
    "disableDefaultQuotaPreemption": (False, "pods of the default quota are never evicted"),
}
_REVOKE_ARGUMENTS = ("monitorAllQuotas", "delayEvictTime")

_GATES: dict[str, tuple[Setting[Any], object]] = {
    "ElasticQuotaIgnorePodOverhead": (ours.IGNORE_OVERHEAD, True),
    "ElasticQuotaIgnoreTerminatingPod": (ours.TERMINATING_TIMEOUT, "0s"),
    "ElasticQuotaImmediateIgnoreTerminatingPod": (ours.IGNORE_TERMINATING, True),
    "ElasticQuotaGuaranteeUsage": (ours.GUARANTEE_USAGE, True),
    "ElasticQuotaEnableUpdateResourceKey": (ours.CHANGE_RESOURCE_KEYS, True),
    "DisableDefaultQuota": (ours.BIND_NAMESPACES, False),
    "SupportParentQuotaSubmitPod": (ours.PODS_IN_PARENTS, True),
    "EnableQuotaAdmission": (ours.REFUSE_AT_CREATION, True),
    "ReplaceResourcesTransformer": (ours.REPLACE_RESOURCES, True),
    "PriorityTransformer": (ours.KOORDINATOR_PRIORITY, True),
    "PreemptionPolicyTransformer": (ours.PREEMPTION_POLICY_LABEL, True),
}
_GATES_WITHOUT_SETTING = {
    "MultiQuotaTree": "node pools are always on",
    "EnableQuotaAdmissionOnUpdate": "a live pod's quota cannot be changed",
    "ElasticQuotaEvaluationTransformPod": "a pod has one charge, in every check",
}
_WEBHOOK_GATES = tuple(
    f"{subject}{step}Webhook"
    for subject in ("Elastic", "Pod")
    for step in ("Mutating", "Validating")
)


class _PluginConfig(Fields):
    name: str = ""
    args: Json = msgspec.field(default_factory=dict)


class _PluginSet(Fields):
    enabled: tuple[Named, ...] = ()


class _Profile(Fields):
    scheduler_name: str = ""
    plugins: dict[str, _PluginSet] = msgspec.field(default_factory=dict)
    plugin_config: tuple[_PluginConfig, ...] = ()

    @property
    def enabled(self) -> set[str]:
        return {plugin.name for point in self.plugins.values() for plugin in point.enabled}

    @property
    def is_koordinators(self) -> bool:
        plugins = self.enabled | {each.name for each in self.plugin_config}
        return "ElasticQuota" in plugins or "koord" in self.scheduler_name


class _Configuration(Fields):
    profiles: tuple[_Profile, ...] = ()


class _Container(Fields):
    command: tuple[Any, ...] = ()
    args: tuple[Any, ...] = ()


class _Workload(Fields):
    """A pod, a workload, or the spec or template of either."""

    spec: "_Workload | None" = None
    template: "_Workload | None" = None
    containers: tuple[_Container, ...] = ()

    def command_lines(self) -> Iterator[str]:
        for each in self.containers:
            yield " ".join(map(str, each.command + each.args))
        for inner in filter(None, (self.spec, self.template)):
            yield from inner.command_lines()


def plugin_arguments(source: Source) -> list[Json]:
    """The ElasticQuota plug-in's arguments in an object; `[{}]` for a configuration with none."""
    if source.kind == "ElasticQuotaArgs":
        return [source.manifest]
    profiles = [profile for profile in _profiles(source) if profile.is_koordinators]
    given = [c.args for p in profiles for c in p.plugin_config if c.name == "ElasticQuota"]
    return given or [{} for _ in profiles[:1]]


def other_scheduler(source: Source, notes: list[str]) -> Json:
    """The settings for a configuration that is not Koordinator's."""
    if source.kind != SCHEDULER_SETTINGS:
        return {}
    profiles = _profiles(source)
    if any(profile.is_koordinators for profile in profiles):
        notes.append(f"{source.place}: only the ElasticQuota plug-in's arguments are converted")
    elif any("CapacityScheduling" in profile.enabled for profile in profiles):
        notes.append(
            f"{source.place}: this is not Koordinator's configuration; its CapacityScheduling "
            "plug-in evicts borrowers for a pod within its min, as `reclaim: min` does"
        )
        return {ours.RECLAIM.name: "min"}
    else:
        notes.append(f"{source.place}: left out; this is not Koordinator's configuration")
    return {}


def _profiles(source: Source) -> tuple[_Profile, ...]:
    is_configuration = source.kind == SCHEDULER_SETTINGS
    return typed(source.manifest, _Configuration).profiles if is_configuration else ()


def feature_gate_flags(source: Source) -> list[str]:
    """The values of --feature-gates in the workload of koord-scheduler or koord-manager."""
    if source.kind not in ("Deployment", "Pod"):
        return []
    lines = typed(source.manifest, _Workload).command_lines()
    return [
        flag
        for line in lines
        if "koord" in source.name + line and "koordlet" not in source.name + line
        for flag in _GATES_FLAG.findall(line)
    ]


def convert_arguments(arguments: Json, notes: list[str]) -> Json:
    settings: Json = {ours.UNKNOWN_QUOTA.name: "default", ours.LEND_LEFTOVERS.name: False}
    known = (*_ARGUMENTS, *_ARGUMENTS_WITHOUT_EQUIVALENT, *_FIXED_ARGUMENTS, *_REVOKE_ARGUMENTS)
    for name, value in arguments.items():
        with within(name):
            if name in _ARGUMENTS:
                _ARGUMENTS[name].kind.parse(value)
                settings[_ARGUMENTS[name].name] = value
            elif name in _ARGUMENTS_WITHOUT_EQUIVALENT:
                notes.append(f"{name} has no equivalent: {_ARGUMENTS_WITHOUT_EQUIVALENT[name]}")
            elif name in _FIXED_ARGUMENTS and SWITCH.parse(value) == _FIXED_ARGUMENTS[name][0]:
                notes.append(f"{name}: false has no equivalent: {_FIXED_ARGUMENTS[name][1]}")
            elif name not in (*known, "apiVersion", "kind"):
                notes.append(f"{name} is not a known argument{did_you_mean(name, known)}")
    with_runtime = SWITCH.parse(arguments.get("enableRuntimeQuota", True))
    if not with_runtime:
        settings[ours.CAP_DEFAULT_QUOTA.name] = True
    with within("monitorAllQuotas"):
        revokes = with_runtime and SWITCH.parse(arguments.get("monitorAllQuotas", False))
    if revokes:
        with within("delayEvictTime"):
            delay = as_text(arguments.get("delayEvictTime", "120s"))
            ours.RECLAIM_DELAY.kind.parse(delay)
        return settings | {ours.RECLAIM_DELAY.name: delay, ours.REVOKE_AFTER.name: delay}
    notes.append(
        "this configuration never takes back what is borrowed, so reclaim is off; "
        "remove that line to let owners reclaim"
    )
    return settings | {ours.RECLAIM.name: "off", ours.DISPLACE.name: True}


def open_namespaces(notes: list[str]) -> Json:
    name = ours.RESTRICT_NAMESPACES.name
    notes.append(
        f"Koordinator lets a pod of any namespace name any quota, so {name} is off, and one team "
        "can use another's quota; remove that line to stop it"
    )
    return {name: False}


def convert_gates(flags: Iterable[str], notes: list[str]) -> Json:
    settings: Json = {}
    for name, is_on in _gates(flags).items():
        if name in _WEBHOOK_GATES:
            if not is_on:
                notes.append(f"feature gate {name}=false has no equivalent: the webhook is needed")
        elif is_on and name in _GATES:
            setting, value = _GATES[name]
            settings[setting.name] = value
        elif is_on and name in _GATES_WITHOUT_SETTING:
            notes.append(f"feature gate {name} needs no setting: {_GATES_WITHOUT_SETTING[name]}")
        elif is_on:
            notes.append(f"feature gate {name} has no equivalent{did_you_mean(name, _GATES)}")
    return settings


def _gates(flags: Iterable[str]) -> dict[str, bool]:
    """A gate that is on in the scheduler or in the manager is on."""
    gates: dict[str, bool] = {}
    for item in filter(str.strip, ",".join(flags).split(",")):
        name, equals, value = (part.strip() for part in item.partition("="))
        with within(f"feature gate {name}"):
            if not equals:
                raise InputError(f"write {name}=true or {name}=false")
            gates[name] = SWITCH.parse(value) or gates.get(name, False)
    return gates
