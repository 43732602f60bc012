"""Koordinator's own objects."""

from quotagate.kube import resources as kinds


def koordinators_crd():
    """No status subresource, no short name, no columns, and a pattern on every quantity."""
    resource = kinds.ELASTIC_QUOTAS
    quantity = {
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "x-kubernetes-int-or-string": True,
        "pattern": r"^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$",
    }
    amounts = {"type": "object", "additionalProperties": quantity}

    def having(**properties):
        return {"type": "object", "properties": properties}

    schema = {
        "openAPIV3Schema": having(
            spec=having(min=amounts, max=amounts), status=having(used=amounts)
        )
    }
    return {
        "metadata": {
            "name": str(resource),
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [
                {"name": resource.version, "served": True, "storage": True, "schema": schema}
            ],
        },
    }
