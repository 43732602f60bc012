"""The parts that a CRD is built from."""

from quotagate.api.own_objects import own_metadata
from quotagate.kube.objects import Json
from quotagate.kube.resources import Resource

STRING = {"type": "string"}
COUNT = {"type": "integer", "format": "int32"}
STRINGS = {"type": "object", "additionalProperties": STRING}
QUANTITY = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": True,
}


def fields(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def about(schema: Json, description: str) -> Json:
    return schema | {"description": description}


def amounts(description: str) -> Json:
    return {"type": "object", "additionalProperties": QUANTITY, "description": description}


def column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    # The API server drops a priority of 0, and a server-side apply would then see a conflict.
    return {"name": name, "jsonPath": path, "type": kind} | ({"priority": 1} if wide else {})


def definition(
    resource: Resource,
    short_names: list[str],
    schema: Json,
    columns: list[Json],
    *,
    status_subresource: bool = False,
) -> Json:
    metadata = own_metadata(str(resource))
    if resource.group.endswith(".k8s.io"):
        approval = "unapproved, kept compatible with Koordinator's definition"
        metadata["annotations"]["api-approved.kubernetes.io"] = approval
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "additionalPrinterColumns": [
            *columns,
            column("Age", ".metadata.creationTimestamp", "date"),
        ],
    }
    if status_subresource:
        version["subresources"] = {"status": {}}
    names: Json = {"kind": resource.kind, "plural": resource.plural}
    names |= {"shortNames": short_names} if short_names else {}
    return {
        "metadata": metadata,
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": names,
            "versions": [version],
        },
    }
