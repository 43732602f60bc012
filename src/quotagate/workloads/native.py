"""Kubernetes' own gang scheduling: the fields that a Job, a PodGroup and their parents share."""

from quotagate.common.errors import within
from quotagate.engine.model.objects import Topology
from quotagate.workloads.fields import Tree
from quotagate.workloads.topology_annotations import node_label


def read_constraints(spec: Tree, group: str = "") -> tuple[Topology, ...]:
    labels = [each.text("key") for each in spec.entries("schedulingConstraints.topology")]
    with within("schedulingConstraints.topology"):
        return tuple(Topology(node_label(label), group=group) for label in labels if label)


def leaves_whole(spec: Tree) -> bool:
    """Kubernetes 1.36 has a text here, and later versions a map."""
    mode = spec.get("disruptionMode")
    return mode == "PodGroup" or (isinstance(mode, dict) and mode.get("all") is not None)
