"""The Flavor CRD. The API server checks it, so a Flavor needs no webhook."""

from quotagate.api.crd_schema import QUANTITY, STRING, STRINGS, about, column, definition, fields
from quotagate.api.flavors.flavor import CPU_NAME_RULE
from quotagate.engine.model.amounts import CPU_FLAVOR_SUFFIX
from quotagate.kube.resources import FLAVORS

_SPEC = fields(
    resource=about(STRING | {"minLength": 1}, "What it is a kind of, such as nvidia.com/gpu."),
    nodeLabels=about(STRINGS | {"minProperties": 1}, "The labels that its nodes all have."),
    cost=about({"type": "number", "minimum": 0}, "The cheaper is tried first. The default is 1."),
    capacity=about(QUANTITY, "What an autoscaler can grow it to."),
) | {"required": ["resource", "nodeLabels"]}

_IS_NAMED_CPU = f"self.metadata.name.endsWith('{CPU_FLAVOR_SUFFIX}')"
_RULES = [
    {
        "rule": "size(self.metadata.name) <= 63",
        "message": "the name may have 63 characters at most",
    },
    {
        "rule": f"(self.spec.resource == 'cpu') == {_IS_NAMED_CPU}",
        "message": CPU_NAME_RULE,
    },
]

FLAVOR_CRD = definition(
    FLAVORS,
    [],
    fields(spec=_SPEC) | {"required": ["spec"], "x-kubernetes-validations": _RULES},
    [
        column("Resource", ".spec.resource"),
        column("Node labels", ".spec.nodeLabels"),
        column("Cost", ".spec.cost", "number"),
        column("Capacity", ".spec.capacity"),
    ],
)
