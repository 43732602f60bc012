"""The three quotas that every cluster has."""

from quotagate.api import keys
from quotagate.api.objects import Json
from quotagate.api.quotas.quota import quota_manifest
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.objects import DEFAULT_QUOTA, ROOT_QUOTA, SYSTEM_QUOTA

# Koordinator's figure for no limit, in cores or bytes.
_UNLIMITED = (2**63 - 1) // 5
UNLIMITED: Amounts = {"cpu": _UNLIMITED * 1000, "memory": _UNLIMITED}


def reserved_quotas(namespace: str, system_max: Amounts, default_max: Amounts) -> list[Json]:
    """The root, system and default quotas, as they are first created."""
    root_labels = {keys.IS_PARENT: "true", keys.ALLOW_LENT: "false", keys.PARENT: ""}
    return [
        quota_manifest(ROOT_QUOTA, namespace, {}, root_labels),
        quota_manifest(SYSTEM_QUOTA, namespace, {"max": system_max}, {keys.PARENT: ROOT_QUOTA}),
        quota_manifest(DEFAULT_QUOTA, namespace, {"max": default_max}, {keys.PARENT: ROOT_QUOTA}),
    ]
