"""Reads an owner's manifest as the watches do."""

from quotagate.api.objects import Metadata, typed
from quotagate.workloads.owners import read_owner


def owner_from(manifest, reader):
    """None for a kind that is not in the table."""
    kind = reader.kinds.find(manifest["apiVersion"], manifest["kind"])
    if kind is None:
        return None
    metadata = typed(manifest.get("metadata", {}), Metadata)
    metadata.namespace = metadata.namespace or "default"
    return read_owner(kind, metadata, manifest, reader)
