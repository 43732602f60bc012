"""Objects that declare a gang: the PodGroups of every project, and Koordinator's topology."""

from quotagate.engine.model.objects import GangSpec, Role
from quotagate.kube.resources import Resource
from quotagate.manifests.errors import within
from quotagate.manifests.gangs import read_pod_group
from quotagate.manifests.objects import Json
from quotagate.manifests.quantities import parse_non_negative, to_amounts
from quotagate.workloads.fields import Tree, check_role_names
from quotagate.workloads.kinds import resource
from quotagate.workloads.wishes import read_wishes

VOLCANO_POD_GROUPS = resource("scheduling.volcano.sh/v1beta1", "PodGroup")
NATIVE_POD_GROUPS = tuple(
    resource(f"scheduling.k8s.io/{version}", "PodGroup") for version in ("v1beta1", "v1alpha2")
)
NETWORK_TOPOLOGIES = Resource(
    "scheduling.koordinator.sh",
    "v1alpha1",
    "clusternetworktopologies",
    "ClusterNetworkTopology",
    namespaced=False,
)


def read_group(manifest: Json) -> tuple[str, GangSpec]:
    """The `namespace/name` and settings of a PodGroup of any API group. Raises InputError."""
    key, spec = read_pod_group(manifest)
    group = Tree(manifest)
    with within("spec.minResources"):
        needed = to_amounts(parse_non_negative(group.get("spec.minResources")))
    tasks = group.part("spec.minTaskMember")
    with within("spec.minTaskMember"):
        check_role_names(tasks.value)
    roles = tuple(Role(name, tasks.as_count(name, n, 0)) for name, n in tasks.value.items())
    wishes = read_wishes(group.part("metadata.annotations").value)
    topology, required = wishes.topology, wishes.topology_required
    for constraint in group.entries("spec.schedulingConstraints.topology")[:1]:
        topology, required = constraint.text("key") or None, True
    members = group.count("spec.schedulingPolicy.gang.minCount", 0) or spec.min_members
    return key, spec._replace(
        min_members=members,
        # Minimums by task that add up to less than minMember cannot stand in for it.
        roles=roles if sum(role.minimum for role in roles) == members else (),
        min_resources={name: amount for name, amount in needed.items() if amount},
        topology=topology,
        topology_required=required,
    )


def read_layers(manifest: Json) -> dict[str, str]:
    """The node label of each layer of a ClusterNetworkTopology. Raises InputError."""
    layers = {}
    for layer in Tree(manifest).entries("spec.networkTopologySpec"):
        labels = layer.get("labelKey")
        if isinstance(labels, list) and labels:
            layers[layer.text("topologyLayer")] = str(labels[0])
    return layers
