"""Nodes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from types import MappingProxyType

import msgspec

from quotagate.api.devices.catalog import Catalog
from quotagate.api.gpus.nodes import read_cards
from quotagate.api.gpus.table import Conversion
from quotagate.api.objects import Fields, Json, NodeObject, decode
from quotagate.api.plugins.runner import Chain
from quotagate.common.errors import InputError, within
from quotagate.common.interning import shared, shared_labels, shared_text
from quotagate.common.quantities import parse_non_negative, to_whole_amounts
from quotagate.engine.model.objects import Node
from quotagate.engine.model.selectors import CORDON, Taint
from quotagate.plugins import Amounts, NodeInfo


def read_node(
    node: NodeObject, chain: Chain, catalog: Catalog, gpus: Sequence[Conversion]
) -> tuple[Node, str | None]:
    """The node, and what was passed over for it: a plug-in that failed, or a label."""
    metadata, status = node.metadata, node.status
    name = shared_text(metadata.name)
    labels = shared_labels(*metadata.labels, *metadata.labels.values())
    # The API server fills an absent allocatable from the capacity.
    with within("status.allocatable" if status.allocatable else "status.capacity"):
        allocatable = _allocatable(bytes(status.allocatable or status.capacity))
    owned = allocatable
    if catalog.classes:
        allocatable, owned = (_with(allocatable, each) for each in catalog.on_node(name, labels))
    capacity, fault = chain.node(NodeInfo(name, labels, metadata.annotations, owned))
    cards = read_cards(labels, metadata.annotations, allocatable, capacity, gpus)
    ready = all(each.status == "True" for each in status.conditions if each.type == "Ready")
    taints = tuple(Taint(each.key, each.value, each.effect) for each in node.spec.taints)
    if node.spec.unschedulable and CORDON not in taints:
        taints += (CORDON,)
    return Node(
        name,
        cards.allocatable,
        None if cards.capacity == cards.allocatable else cards.capacity,
        labels,
        taints,
        usable=ready,
        unavailable_since=None if ready and CORDON not in taints else _unavailable_since(node),
        sharing=cards.sharing,
    ), fault or cards.fault


class _Write(Fields):
    time: datetime | None = None
    fields_v1: Json = msgspec.field(default_factory=dict)


def _unavailable_since(node: NodeObject) -> float:
    """Minus infinity if nothing says. A cordon has no time but that of the write that made it."""
    conditions = (each for each in node.status.conditions if each.type == "Ready")
    times = [each.last_transition_time for each in conditions if each.status != "True"]
    times += (each.time_added for each in node.spec.taints if each.key == CORDON.key)
    if node.spec.unschedulable and node.metadata.managed_fields:
        with suppress(InputError):
            writes = decode(node.metadata.managed_fields, list[_Write])
            times += (
                w.time for w in writes if "f:unschedulable" in (w.fields_v1.get("f:spec") or ())
            )
    return min((time.timestamp() for time in times if time), default=-math.inf)


def _with(allocatable: Amounts, devices: Amounts) -> Amounts:
    """Where a device plug-in lists the resource too, those are the same devices."""
    added = {name: count for name, count in devices.items() if not allocatable.get(name)}
    return MappingProxyType({**allocatable, **added}) if added else allocatable


@shared
def _allocatable(data: bytes) -> Amounts:
    return MappingProxyType(to_whole_amounts(parse_non_negative(decode(data, Json))))
