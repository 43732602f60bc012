"""Flavors: kinds of one resource, told apart by the labels of their nodes."""

from quotagate.api.fields import parse_map
from quotagate.api.objects import Fields, Json, Metadata, typed
from quotagate.api.quotas.quota import NATIVE_RESOURCES, is_pod_resource
from quotagate.common.errors import InputError, did_you_mean, quoted, within
from quotagate.common.names import LABEL_KEY, LABEL_VALUE, NAME
from quotagate.common.quantities import ONE, parse_nanos, parse_quantity
from quotagate.engine.model.amounts import CPU_FLAVOR_SUFFIX, FLAVOR_PREFIX, as_quantity
from quotagate.engine.model.objects import Flavor, Node

API_VERSION = "quotagate.io/v1alpha1"

CPU_NAME_RULE = (
    f"the name must end in {CPU_FLAVOR_SUFFIX} if spec.resource is cpu, and only then: "
    "that is how its amounts are known to be cores"
)


class _Spec(Fields):
    resource: str
    node_labels: dict[str, object]
    cost: object = 1
    capacity: object = None


class _Object(Fields):
    metadata: Metadata
    spec: _Spec


def read_flavor(manifest: Json) -> Flavor:
    if isinstance(written := manifest.get("spec"), dict):
        with within("spec"):
            parse_map(written, _Spec.__struct_encode_fields__)
    stored = typed(manifest, _Object)
    name, spec = stored.metadata.name, stored.spec
    # The name becomes the last part of a resource name.
    if not NAME.fullmatch(name):
        raise InputError(
            f"{quoted(name)} is not a usable name: write up to 63 of a-z, 0-9, - and ."
        )
    if not is_pod_resource(spec.resource) or spec.resource.startswith(FLAVOR_PREFIX):
        hint = did_you_mean(spec.resource, (*NATIVE_RESOURCES, "nvidia.com/gpu"))
        raise InputError(f"spec.resource: no pod asks for {quoted(spec.resource)}{hint}")
    if (spec.resource == "cpu") != name.endswith(CPU_FLAVOR_SUFFIX):
        raise InputError(CPU_NAME_RULE)
    with within("spec.cost"):
        if (cost := parse_nanos(spec.cost) / ONE) < 0:
            raise InputError(f"{cost:g} is below zero")
    with within("spec.nodeLabels"):
        labels = _node_labels(spec.node_labels)
    with within("spec.capacity"):
        capacity = None if spec.capacity is None else parse_quantity(spec.capacity, spec.resource)
        if capacity is not None and capacity < 0:
            raise InputError(f"{spec.capacity} is below zero")
    return Flavor(name, spec.resource, labels, cost, capacity)


def _node_labels(labels: dict[str, object]) -> tuple[tuple[str, str], ...]:
    if not labels:
        raise InputError("it needs at least one label")
    return tuple(check_label(key, labels[key]) for key in sorted(labels))


def check_label(key: str, value: object) -> tuple[str, str]:
    if not LABEL_KEY.fullmatch(key):
        raise InputError(f"no label can be named {quoted(key)}")
    if not isinstance(value, str):
        raise InputError(f"the value of {key} must be text: put it in quotes")
    if value and not LABEL_VALUE.fullmatch(value):
        raise InputError(f"{key}: no label can have the value {quoted(value)}")
    return key, value


def flavor_manifest(flavor: Flavor) -> Json:
    spec: Json = {"resource": flavor.resource, "nodeLabels": dict(flavor.node_labels)}
    if flavor.cost != 1:
        spec["cost"] = flavor.cost
    if flavor.capacity is not None:
        spec["capacity"] = as_quantity(flavor.resource, flavor.capacity)
    metadata = {"name": flavor.name}
    return {"apiVersion": API_VERSION, "kind": "Flavor", "metadata": metadata, "spec": spec}


def has_labels(node: Node, flavor: Flavor) -> bool:
    return all(node.labels.get(key) == value for key, value in flavor.node_labels)
