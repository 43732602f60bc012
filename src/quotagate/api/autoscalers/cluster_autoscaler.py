"""cluster-autoscaler's status, and its CapacityQuotas.

The status has each group's name and bounds, but neither its labels nor its size. Those are taken
from quotagate.engine.model.autoscaling import by_label
from collections.abc import Collection
from one of its nodes, as the autoscaler itself does.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from quotagate.api.autoscalers.members import Members, with_cards
from quotagate.api.objects import Fields, Json, Metadata, typed
from quotagate.api.pods.placement import LabelSelector
from quotagate.common.errors import within
from quotagate.common.quantities import parse_non_negative, to_whole_amounts
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.autoscaling import UNBOUNDED, NodeGroup, by_label
from quotagate.engine.model.objects import Node
from quotagate.engine.model.selectors import Selector, selects

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

# Each cloud's label for a node's group, and the name that the autoscaler has for that group.
_GROUP_NAMES = {
    "eks.amazonaws.com/nodegroup": r"eks-{}-[0-9a-f]{{8}}-[-0-9a-f]+",
    "alpha.eksctl.io/nodegroup-name": r"eksctl-.+-nodegroup-{}-NodeGroup-.+",
    "kops.k8s.io/instancegroup": r"{}\..+",
    "hcloud/node-group": "{}",
}
# What one node has at some moment, and a new one will not.
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "DeletionCandidate")
_LONGEST_CAUSE = 80
_NODES = "nodes"


class _Health(Fields):
    max_size: int
    status: str = ""


class _BackoffInfo(Fields):
    error_code: str = ""


class _ScaleUp(Fields):
    status: str = ""
    backoff_info: _BackoffInfo = msgspec.field(default_factory=_BackoffInfo)


class _Group(Fields):
    name: str
    health: _Health
    scale_up: _ScaleUp = msgspec.field(default_factory=_ScaleUp)


class _Status(Fields):
    autoscaler_status: str
    node_groups: tuple[_Group, ...] = ()


class GroupStatus(NamedTuple):
    name: str
    max_size: int
    is_growing: bool
    refusal: str

    @property
    def short_name(self) -> str:
        """On GKE the name is a URL, and on Cluster API a path."""
        return self.name.rpartition("/")[2]

    def group(self, members: Members) -> NodeGroup | None:
        """None if it has never been seen with a node."""
        if (node := members.sample) is None:
            return None
        nodes = max(self.max_size - members.count, 0)
        return NodeGroup(
            f"node group {self.short_name}",
            {r: amount * nodes for r, amount in node.counted_capacity.items() if amount},
            members.labels,
            tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS)),
            node.allocatable,
            nodes,
            is_growing=self.is_growing,
            refusal=self.refusal,
        )


def read_status(document: object) -> tuple[GroupStatus, ...] | None:
    """None while it starts, when it lists no groups yet."""
    status = typed(document, _Status)
    return (
        tuple(map(_group_status, status.node_groups))
        if status.autoscaler_status == "Running"
        else None
    )


def _group_status(group: _Group) -> GroupStatus:
    scale_up, refusal = group.scale_up, ""
    if scale_up.status == "Backoff":
        refusal = scale_up.backoff_info.error_code[:_LONGEST_CAUSE] or "it backs off"
    elif "Unhealthy" in (scale_up.status, group.health.status):
        refusal = "it is unhealthy"
    return GroupStatus(group.name, group.health.max_size, scale_up.status == "InProgress", refusal)


def group_of(node: Node, groups: Sequence[GroupStatus]) -> str | None:
    """By the longest name that the node's own begins with, or else by its cloud's label."""
    by_name = [g for g in groups if node.name.startswith(g.short_name.removesuffix("grp"))]
    if by_name:
        return max(by_name, key=lambda group: len(group.short_name)).name
    for label in _GROUP_NAMES.keys() & node.labels.keys():
        pattern = re.compile(_GROUP_NAMES[label].format(re.escape(node.labels[label])))
        if named := [group.name for group in groups if pattern.fullmatch(group.short_name)]:
            return named[0]
    return None


class _Limits(Fields):
    resources: Json


class _QuotaSpec(Fields):
    limits: _Limits
    selector: LabelSelector | None = None


class _Quota(Fields):
    metadata: Metadata
    spec: _QuotaSpec


class CapacityQuota(NamedTuple):
    name: str
    selector: Selector
    limits: Amounts

    def covers(self, members: Members) -> bool:
        return members.sample is not None and selects(self.selector, members.sample.labels)

    def names_more_than(self, supplied: Collection[str]) -> bool:
        return any(limit and r != _NODES and r not in supplied for r, limit in self.limits.items())

    def left(self, members: Members) -> Amounts:
        used = {**members.total, _NODES: members.count}
        return {r: max(limit - used.get(r, 0), 0) for r, limit in self.limits.items()}

    def capping(self, groups: Iterable[NodeGroup], members: Members) -> Iterator[NodeGroup]:
        """What is left goes to the first groups. Which of them will grow is not known."""
        left = dict(self.left(members))
        for group in groups:
            each = {r: room / group.nodes for r, room in group.room.items() if group.nodes and room}
            each[_NODES] = 1
            nodes = int(min([group.nodes, *(left[r] // each[r] for r in left.keys() & each)]))
            for resource in left.keys() & each:
                left[resource] -= int(each[resource] * nodes)
            room = {r: amount * nodes // (group.nodes or 1) for r, amount in group.room.items()}
            yield group._replace(room=room, nodes=nodes)

    def group(self, members: Members) -> NodeGroup:
        """For groups that have no node to be sized by: it says what they supply."""
        left = self.left(members)
        is_full = any(left.get(resource) == 0 for resource in ("cpu", "memory", _NODES))
        room = {**dict.fromkeys(("cpu", "memory", "ephemeral-storage"), UNBOUNDED), **left}
        room = {
            r: 0 if is_full else n
            for r, n in room.items()
            if r != _NODES and self.limits.get(r) != 0
        }
        return NodeGroup(
            f"CapacityQuota {self.name}",
            with_cards(room),
            by_label(self.selector),
            nodes=0 if is_full else UNBOUNDED,
        )


def read_capacity_quota(manifest: Json) -> CapacityQuota:
    stored = typed(manifest, _Quota)
    with within("spec.limits.resources"):
        limits = to_whole_amounts(parse_non_negative(stored.spec.limits.resources))
    with within("spec.selector"):
        selector = stored.spec.selector.selector() if stored.spec.selector else ()
    return CapacityQuota(stored.metadata.name, selector, limits)
