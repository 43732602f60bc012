"""Karpenter's NodePools."""

from typing import NamedTuple

import msgspec

from quotagate.api.autoscalers.members import Members, with_cards
from quotagate.api.objects import Condition, Fields, Json, Metadata, NodeTaint, typed
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.quantities import parse_non_negative, to_whole_amounts
from quotagate.engine.model.amounts import Amounts, is_device
from quotagate.engine.model.autoscaling import INSTANCE_TYPE, UNBOUNDED, NodeGroup, by_label
from quotagate.engine.model.selectors import Requirement, Selector, Taint

NODE_POOL = "karpenter.sh/nodepool"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

# Its well-known labels, and those of its cloud providers.
_PICKS = (
    *("topology.kubernetes.io/zone", "topology.kubernetes.io/region", INSTANCE_TYPE),
    *("kubernetes.io/arch", "kubernetes.io/os", "karpenter.sh/capacity-type"),
    *("karpenter.k8s.aws/", "topology.k8s.aws/", "karpenter.azure.com/"),
)
_ON_EVERY_NODE = ("cpu", "memory", "ephemeral-storage")
_GPU_MAKERS = (
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "karpenter.azure.com/sku-gpu-manufacturer",
)
_NODES = "nodes"


class _Requirement(Fields):
    key: str
    operator: str
    values: tuple[str, ...] | None = None


class _NodeSpec(Fields):
    requirements: tuple[_Requirement, ...] | None = None
    taints: tuple[NodeTaint, ...] | None = None


class _Template(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _NodeSpec = msgspec.field(default_factory=_NodeSpec)


class _Spec(Fields):
    template: _Template
    limits: Json | None = None
    replicas: int | None = None


class _Status(Fields):
    nodes: int | None = None
    conditions: tuple[Condition, ...] = ()


class _Object(Fields):
    metadata: Metadata
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


class NodePool(NamedTuple):
    name: str
    limits: Amounts
    labels: Selector
    taints: tuple[Taint, ...]
    # With those that have yet to register.
    nodes: int
    # Not if it is static, not ready or being deleted.
    may_grow: bool

    def group(self, members: Members) -> NodeGroup | None:
        if not self.may_grow:
            return None
        # A taint that is named for a device says what the nodes are for.
        tainted_for = (t.key for t in self.taints if is_device(t.key) and t.key.endswith("/gpu"))
        makers = (r for r in self.labels if r.key in _GPU_MAKERS and r.operator == "In")
        supplied = {*_ON_EVERY_NODE, *tainted_for, *members.resources, *self.limits}
        supplied.update(f"{maker}.com/gpu" for each in makers for maker in each.values)
        left = {r: max(n - members.total.get(r, 0), 0) for r, n in self.limits.items()}
        nodes = max(self.limits[_NODES] - members.count, 0) if _NODES in left else UNBOUNDED
        # Every node takes some of these, so the pool is full once one of them is used up.
        is_full = not nodes or any(left.get(resource) == 0 for resource in _ON_EVERY_NODE)
        room = {
            resource: 0 if is_full else left.get(resource, UNBOUNDED)
            for resource in sorted(supplied - {_NODES, "pods"})
            if self.limits.get(resource) != 0
        }
        return NodeGroup(
            f"NodePool {self.name}",
            with_cards(room),
            by_label(self.labels),
            self.taints,
            nodes=UNBOUNDED if nodes else 0,
            picks=_PICKS,
            is_growing=self.nodes > members.count,
            # Not by default: see its flag --ignore-dra-requests.
            serves_claims=False,
        )


def read_node_pool(manifest: Json) -> NodePool:
    stored = typed(manifest, _Object)
    name, spec, template = stored.metadata.name, stored.spec, stored.spec.template
    with within("spec.limits"):
        limits = to_whole_amounts(parse_non_negative(spec.limits))
    fixed = {**template.metadata.labels, NODE_POOL: name}
    with within("spec.template.spec.requirements"):
        required = tuple(map(_requirement, template.spec.requirements or ()))
    is_ready = all(c.status != "False" for c in stored.status.conditions if c.type == "Ready")
    return NodePool(
        name,
        limits,
        (*(Requirement(key, "In", (value,)) for key, value in fixed.items()), *required),
        tuple(Taint(each.key, each.value, each.effect) for each in template.spec.taints or ()),
        stored.status.nodes or 0,
        is_ready and spec.replicas is None and stored.metadata.deletion_timestamp is None,
    )


def _requirement(written: _Requirement) -> Requirement:
    key, operator, values = written.key, written.operator, written.values or ()
    if operator in ("Gte", "Lte") and len(values) == 1 and values[0].isdecimal():
        bound = int(values[0][:18]) + (-1 if operator == "Gte" else 1)
        return Requirement(key, operator[:2], (str(bound),))
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"):
        raise InputError(f"{key}: {quoted(operator)} is not an operator for these values")
    return Requirement(key, operator, values)
