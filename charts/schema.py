"""Prints the chart's values.schema.json, with the settings that `serve` has: make chart-schema."""

import json

from quotagate.common.errors import InputError
from quotagate.service import settings as own
from quotagate.settings import decisions
from quotagate.settings.kinds import DURATION

# These follow the release's namespace and `ports`.
SET_BY_CHART = {"namespace", "listen", "webhook-listen", "webhook-service"}

_DURATION = {"type": "string", "pattern": r"^(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$"}
_SWITCH, _TEXT = {"type": "boolean"}, {"type": "string"}
_MAP, _LIST = {"type": "object"}, {"type": "array"}
_TEXTS = {"type": "array", "items": _TEXT}
_LABELS = {"type": "object", "additionalProperties": _TEXT}


def _object(**properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _integer(least, most=10**9):
    return {"type": "integer", "minimum": least, "maximum": most}


def _can_be_off(setting):
    try:
        return setting.kind.parse("off") is None
    except InputError:
        return False


def _schema_of(setting):
    metavar = setting.kind.metavar
    if not metavar:
        return _SWITCH
    if metavar == DURATION.metavar:
        return {"anyOf": [_DURATION, {"enum": [0, "off", False] if _can_be_off(setting) else [0]}]}
    if "|" in metavar:
        words = metavar.split("|")
        return {"enum": [*words, False] if "off" in words else words}
    if metavar == "N":
        return _integer(0)
    if metavar == "YAML":
        return {"type": ["string", "array", "object"]}
    if setting.kind.repeats:
        return {"type": ["string", "object" if "=" in metavar else "array"]}
    return _TEXT


def values_schema():
    settings = {
        each.name: _schema_of(each) | {"description": each.help}
        for each in (*own.SETTINGS, *decisions.SETTINGS)
        if each.name not in SET_BY_CHART
    }
    # A port below 1024 would need root.
    port = _integer(1024, 65535)
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | _object(
        image=_object(
            repository=_TEXT | {"minLength": 1},
            tag={"type": ["string", "integer"]},
            digest=_TEXT | {"pattern": "^(sha256:[0-9a-f]{64})?$"},
            pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
        ),
        imagePullSecrets=_LIST,
        replicaCount=_integer(1, 100),
        settings=_object(**settings),
        extraArgs=_TEXTS,
        extraEnv=_LIST,
        extraVolumes=_LIST,
        extraVolumeMounts=_LIST,
        ports=_object(http=port, webhook=port),
        hostNetwork=_SWITCH,
        autoscalers=_object(karpenter=_SWITCH, clusterAutoscaler=_SWITCH),
        resources=_MAP,
        priorityClass=_object(create=_SWITCH, name=_TEXT, value=_integer(0)),
        podDisruptionBudget=_object(
            enabled=_SWITCH, maxUnavailable={"type": ["integer", "string"]}
        ),
        podLabels=_LABELS,
        podAnnotations=_LABELS,
        nodeSelector=_LABELS,
        tolerations=_LIST,
        affinity=_MAP,
        topologySpreadConstraints=_LIST,
        podSecurityContext=_MAP,
        securityContext=_MAP,
        rbac=_object(aggregate=_SWITCH, publishSettings=_SWITCH),
        certManager=_object(enabled=_SWITCH, issuerRef=_LABELS),
        serviceMonitor=_object(enabled=_SWITCH, interval=_DURATION, labels=_LABELS),
        alerts=_object(
            enabled=_SWITCH,
            labels=_LABELS,
            disabled=_TEXTS,
            longWaitSeconds=_integer(1),
            evictionsPerHour=_integer(1),
        ),
        uninstall=_object(hook={"enum": ["auto", True, False]}, deleteUsage=_SWITCH),
        # Helm passes this to every chart that is another's dependency.
        **{"global": _MAP},
    )


if __name__ == "__main__":
    print(json.dumps(values_schema(), indent=2))
