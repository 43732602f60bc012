"""From the settings' values to the things that they configure."""

from quotagate.api.gpus.pods import Conversions
from quotagate.api.objects import Json
from quotagate.api.plugins import builtin
from quotagate.api.plugins.runner import Chain, load_plugin
from quotagate.api.quotas.reserved import reserved_quotas
from quotagate.api.quotas.rules import Rules
from quotagate.common.errors import InputError
from quotagate.engine.model.objects import KUBE_SYSTEM
from quotagate.engine.model.policy import Policy
from quotagate.plugins import Plugin
from quotagate.settings import decisions
from quotagate.settings.model import Setting, Values
from quotagate.workloads.kinds.table import Kinds
from quotagate.workloads.reader import WorkloadReader


def build_policy(values: Values) -> Policy:
    """Each field of Policy is set by the setting of the same name."""
    by_field = {setting.name.replace("-", "_"): setting for setting in decisions.SETTINGS}
    policy = Policy(**{name: values[by_field[name]] for name in Policy._fields if name in by_field})
    if policy.reclaim == "off" and decisions.DISPLACE not in values:
        return policy._replace(displace=False)
    return policy


def build_rules(values: Values) -> Rules:
    return Rules(
        guarantee_usage=values[decisions.GUARANTEE_USAGE],
        change_resource_keys=values[decisions.CHANGE_RESOURCE_KEYS],
        pods_in_parents=values[decisions.PODS_IN_PARENTS],
        warns=values[decisions.QUOTA_RULES] == "warn",
    )


def build_reserved_quotas(values: Values) -> list[Json]:
    return reserved_quotas(
        values[decisions.RESERVED_NAMESPACE],
        values[decisions.SYSTEM_QUOTA_MAX],
        values[decisions.DEFAULT_QUOTA_MAX],
    )


def build_reader(values: Values) -> WorkloadReader:
    """Raises InputError if a plug-in cannot be loaded."""
    return WorkloadReader(
        Chain(_plugins(values)),
        quota_renames=builtin.BATCH_RENAMES | values[decisions.RENAME_RESOURCES],
        koord_scheduler_absent=values[decisions.REWRITE_KOORD_SCHEDULER],
        restrict_namespaces=values[decisions.RESTRICT_NAMESPACES],
        system_namespaces=frozenset({KUBE_SYSTEM, *values[decisions.SYSTEM_NAMESPACES]}),
        gpus=Conversions(values[decisions.GPU_FRACTIONS]),
        kinds=Kinds(values[decisions.WORKLOAD_KINDS], values[decisions.INFER_GANGS]),
    )


def _plugins(values: Values) -> dict[str, Plugin]:
    def when(setting: Setting[bool], plugin: Plugin) -> dict[str, Plugin]:
        return {setting.name: plugin} if values[setting] else {}

    names, options = values[decisions.PLUGINS], values[decisions.PLUGIN_OPTIONS]
    for name in options.keys() - names:
        raise InputError(f"plugin-options has an entry for {name}, which --plugins does not list")
    surcharges = values[decisions.SURCHARGES]
    return {
        **when(decisions.IGNORE_OVERHEAD, builtin.IgnoreOverhead()),
        decisions.RENAME_RESOURCES.name: builtin.Renames(values[decisions.RENAME_RESOURCES]),
        **when(decisions.REPLACE_RESOURCES, builtin.ReplaceResources()),
        **when(decisions.NODE_RESERVATIONS, builtin.NodeReservation()),
        **when(decisions.KOORDINATOR_PRIORITY, builtin.KoordinatorPriority()),
        **when(decisions.PREEMPTION_POLICY_LABEL, builtin.PreemptionPolicyLabel()),
        **({decisions.SURCHARGES.name: builtin.Surcharges(surcharges)} if surcharges else {}),
        **{name: load_plugin(name, options.get(name, {})) for name in names},
        # Last, so that nothing is added to a charge that has ended.
        **when(decisions.IGNORE_TERMINATING, builtin.IgnoreTerminating()),
    }
