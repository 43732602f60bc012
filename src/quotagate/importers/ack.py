"""The ElasticQuotaTree of Alibaba Cloud's ACK."""

from collections.abc import Sequence
from typing import Any

from quotagate.api.objects import Fields
from quotagate.common.errors import within
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft, read_amounts
from quotagate.importers.fields import read
from quotagate.importers.trees import complete, pod_resources

_HOME = "kube-system"
_INSTEAD = {"attributes": "to keep a team on some nodes, use Flavors or a node pool"}


class _Node(Fields):
    name: str
    min: Any = None
    max: Any = None
    namespaces: tuple[str, ...] = ()
    children: tuple["_Node", ...] = ()


class _Spec(Fields):
    root: _Node


class _Tree(Fields):
    spec: _Spec


def convert_ack(sources: Sequence[Source], namespace: str, notes: list[str]) -> list[Draft]:
    if not sources:
        return []
    source, *others = sorted(sources, key=lambda each: each.namespace != _HOME)
    notes += (f"{each.place}: left out; ACK uses only one tree" for each in others)
    if source.namespace != _HOME:
        notes.append(f"{source.place}: converted, though ACK uses a tree only in {_HOME}")
    with within(source.place):
        root = _draft(read(source, _Tree, notes, _INSTEAD).spec.root, source, namespace, notes)
    complete([root], "ACK", notes)
    notes.append("spare room is shared equally among siblings; shared-weight changes that")
    return [root]


def _draft(node: _Node, source: Source, namespace: str, notes: list[str]) -> Draft:
    with within(node.name):
        low, high = (
            pod_resources(read_amounts(field, value), f"{source.place}: {node.name}", notes)
            for field, value in (("min", node.min), ("max", node.max))
        )
    children = [_draft(child, source, namespace, notes) for child in node.children]
    draft = Draft(node.name, namespace, low, high, children, is_parent=bool(children))
    if children and node.namespaces:
        notes.append(f"{source.place}: {node.name}: only a leaf's namespaces are bound")
    elif not children:
        # In ACK, the namespace alone picks a pod's quota.
        draft.namespaces, draft.allowed_namespaces = list(node.namespaces), []
    return draft
