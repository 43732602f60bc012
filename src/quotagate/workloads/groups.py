"""Objects that declare a gang: the PodGroups of every project, and their topologies."""

from quotagate.api.objects import Json
from quotagate.api.pods.gangs import read_pod_group
from quotagate.common.errors import InputError, within
from quotagate.common.quantities import parse_non_negative, to_amounts
from quotagate.engine.model.objects import GangSpec, Role, Topology
from quotagate.kube.resources import Resource
from quotagate.workloads import keys, native
from quotagate.workloads.annotations import read_wishes
from quotagate.workloads.fields import MAX_PODS, Tree, check_role_names
from quotagate.workloads.kinds.table import resource
from quotagate.workloads.topology_annotations import level_name

VOLCANO_POD_GROUPS = resource("scheduling.volcano.sh/v1beta1", "PodGroup")
KAI_POD_GROUPS = resource("scheduling.run.ai/v2alpha2", "PodGroup")
NATIVE_POD_GROUPS = tuple(
    resource(f"scheduling.k8s.io/{version}", "PodGroup")
    for version in ("v1beta1", "v1alpha3", "v1alpha2")
)
FOREIGN_POD_GROUPS = (VOLCANO_POD_GROUPS, KAI_POD_GROUPS, *NATIVE_POD_GROUPS)

NETWORK_TOPOLOGIES = Resource(
    "scheduling.koordinator.sh",
    "v1alpha1",
    "clusternetworktopologies",
    "ClusterNetworkTopology",
    namespaced=False,
)
# These say which node label stands for a level that a PodGroup names.
TOPOLOGIES = (
    NETWORK_TOPOLOGIES,
    Resource("topology.volcano.sh", "v1alpha1", "hypernodes", "HyperNode", namespaced=False),
    Resource("kai.scheduler", "v1alpha1", "topologies", "Topology", namespaced=False),
)
# The minimum of a PodGroup that only names its pods.
NO_GANG = 0

# On a HyperNode that Volcano has made from node labels. Its tierName is then the label's key.
_DISCOVERED = ("volcano.sh/network-topology-source", "label")


def read_group(manifest: Json) -> tuple[str, GangSpec]:
    """The `namespace/name` and settings of a PodGroup of any API group. Raises InputError."""
    key, spec = read_pod_group(manifest)
    group = Tree(manifest)
    with within("spec.minResources"):
        needed = to_amounts(parse_non_negative(group.get("spec.minResources")))
    members = group.count("spec.schedulingPolicy.gang.minCount", 0) or spec.min_members
    tasks, unnamed = _volcano_tasks(group)
    of_kai, subgroups = _kai_subgroups(group)
    members = max(members, of_kai)
    if group.entries("spec.subGroupPolicy"):
        members = max(members, sum(tasks.values()) + unnamed)
        if members > MAX_PODS:
            raise group.error("spec.subGroupPolicy", f"a gang has at most {MAX_PODS} pods")
    elif group.get("spec.schedulingPolicy.basic") is not None:
        members = NO_GANG
    roles = (*(Role(name, minimum) for name, minimum in tasks.items()), *subgroups)
    return key, spec._replace(
        min_members=members,
        # Minimums by task that add up to less than minMember cannot stand in for it.
        roles=roles if sum(role.minimum for role in roles) == members else (),
        min_resources={name: amount for name, amount in needed.items() if amount},
        topologies=_topologies(group),
        leaves_whole=native.leaves_whole(group.part("spec")),
    )


def _volcano_tasks(group: Tree) -> tuple[dict[str, int], int]:
    """The minimum of each task, and that of the subgroups which are not one task."""
    stated = group.part("spec.minTaskMember")
    with within("spec.minTaskMember"):
        check_role_names(stated.value)
    tasks = {name: stated.as_count(name, n, 0) for name, n in stated.value.items()}
    unnamed = 0
    for policy in group.entries("spec.subGroupPolicy"):
        pods = policy.count("subGroupSize", 1) * policy.count("minSubGroups", 0)
        if task := policy.part("labelSelector.matchLabels").value.get(keys.VOLCANO_TASK):
            tasks[str(task)] = max(pods, tasks.get(str(task), 0))
        else:
            unnamed += pods
    # Such subgroups may be made of the tasks' own pods.
    return tasks, max(unnamed - sum(tasks.values()), 0)


def _kai_subgroups(group: Tree) -> tuple[int, list[Role]]:
    """The fewest pods that meet its tree of subgroups, and a role for each leaf."""
    entries = group.entries("spec.subGroups")
    with within("spec.subGroups"):
        check_role_names(each.text("name") for each in entries)
    leaves: list[Role] = []

    def fewest(node: Tree, name: str, above: tuple[Topology, ...]) -> int:
        topologies = (*above, *_of_kai(node, name)) if name else ()
        children = [each for each in entries if each.text("parent") == name]
        if not children:
            leaves.append(Role(name, node.count("minMember", 1), topologies=topologies))
            return leaves[-1].minimum
        sizes = sorted(fewest(each, each.text("name"), topologies) for each in children)
        return sum(sizes[: node.count("minSubGroup", len(sizes))])

    if not any(not each.text("parent") for each in entries):
        return 0, []
    if (pods := fewest(group.part("spec"), "", ())) > MAX_PODS:
        raise InputError(f"spec.subGroups: a gang has at most {MAX_PODS} pods")
    return pods, leaves


def _topologies(group: Tree) -> tuple[Topology, ...]:
    spec = group.part("spec")
    # The PodGroups of one composite start together, and yet each has a domain of its own.
    if stated := native.read_constraints(spec, f"PodGroup/{group.text('metadata.name')}"):
        return stated
    volcano = spec.part("networkTopology")
    if tier := volcano.text("highestTierName") or volcano.count("highestTierAllowed", 0):
        return (Topology(level_name("volcano", tier), volcano.text("mode", "hard") == "hard"),)
    annotated = read_wishes(group.part("metadata.annotations").value).topologies
    return _of_kai(spec, "") or tuple(each for each in annotated if not each.slice_size)


def _of_kai(node: Tree, group: str) -> tuple[Topology, ...]:
    constraint = node.part("topologyConstraint")
    return tuple(
        Topology(level_name(constraint.text("topology"), level), kind == "required", group)
        for kind in ("required", "preferred")
        if (level := constraint.text(f"{kind}TopologyLevel"))
    )


def shared_templates(manifest: Json) -> frozenset[tuple[str, str]]:
    """The claims that are made once for all of a PodGroup's pods: each name, and its template."""
    claims = Tree(manifest).entries("spec.resourceClaims")
    return frozenset((each.text("name"), each.text("resourceClaimTemplateName")) for each in claims)


def read_layers(manifest: Json) -> dict[str, str]:
    """The node label of each level that one of TOPOLOGIES names. Raises InputError."""
    topology, layers = Tree(manifest), {}
    for layer in topology.entries("spec.networkTopologySpec"):
        labels = layer.get("labelKey")
        if isinstance(labels, list) and labels:
            layers[layer.text("topologyLayer")] = str(labels[0])
    for level in topology.entries("spec.levels"):
        for name in filter(None, (level.text("nodeLabel"), level.text("alias"))):
            layers[level_name(topology.text("metadata.name"), name)] = level.text("nodeLabel")
    if label := _label_of_hyper_node(topology):
        layers[level_name("volcano", topology.count("spec.tier", 0))] = label
        layers[level_name("volcano", topology.text("spec.tierName"))] = label
    return layers


def _label_of_hyper_node(node: Tree) -> str | None:
    """None for one that lists its members by name."""
    if _DISCOVERED in node.part("metadata.labels").value.items():
        return node.text("spec.tierName")
    members = node.get("spec.members")
    if isinstance(members, list) and len(members) == 1:
        labels = node.entries("spec.members")[0].part("selector.labelMatch.matchLabels").value
        return next(iter(labels)) if len(labels) == 1 else None
    return None
