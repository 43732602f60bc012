"""What the webhook fills in on a quota. Only labels and annotations can differ."""

from collections.abc import Callable

from quotagate.api import keys
from quotagate.api.objects import Json
from quotagate.api.quotas.quota import Quota
from quotagate.api.quotas.weights import with_default_weight
from quotagate.engine.model.objects import ROOT_QUOTA


def with_defaults(
    manifest: Json, find: Callable[[str], Quota | None], old: Quota | None = None
) -> Json:
    """The quota as it is stored. `old` is the one that it replaces."""
    metadata, spec = manifest["metadata"], manifest.get("spec")
    if metadata.get("name") == ROOT_QUOTA:
        return manifest
    labels = dict(metadata.get("labels") or {})
    labels[keys.PARENT] = labels.get(keys.PARENT) or ROOT_QUOTA
    parent = find(labels[keys.PARENT])
    tree = parent.spec.tree if parent else ""
    if tree and not labels.get(keys.TREE_ID) and (old is None or old.spec.tree == tree):
        labels[keys.TREE_ID] = tree
    maximum = spec.get("max") if isinstance(spec, dict) else None
    annotations = with_default_weight(metadata, maximum, old.max if old else None)
    filled: Json = {"labels": labels}
    if annotations or metadata.get("annotations"):
        filled["annotations"] = annotations
    return manifest | {"metadata": metadata | filled}
