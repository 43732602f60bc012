"""Objects that declare a gang: the PodGroups of every project, and their topologies."""

from quotagate.api.objects import Json
from quotagate.api.pods.gangs import read_pod_group
from quotagate.common.errors import InputError, within
from quotagate.common.quantities import parse_non_negative, to_amounts
from quotagate.engine.model.objects import GangSpec, Role
from quotagate.kube.resources import Resource
from quotagate.workloads import keys
from quotagate.workloads.annotations import read_wishes
from quotagate.workloads.fields import MAX_PODS, Tree, check_role_names
from quotagate.workloads.kinds.table import resource

VOLCANO_POD_GROUPS = resource("scheduling.volcano.sh/v1beta1", "PodGroup")
KAI_POD_GROUPS = resource("scheduling.run.ai/v2alpha2", "PodGroup")
NATIVE_POD_GROUPS = tuple(
    resource(f"scheduling.k8s.io/{version}", "PodGroup") for version in ("v1beta1", "v1alpha2")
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
    roles = tuple(Role(name, minimum) for name, minimum in (tasks | subgroups).items())
    topology, required = _topology(group)
    return key, spec._replace(
        min_members=members,
        # Minimums by task that add up to less than minMember cannot stand in for it.
        roles=roles if sum(role.minimum for role in roles) == members else (),
        min_resources={name: amount for name, amount in needed.items() if amount},
        topology=topology,
        topology_required=required,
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


def _kai_subgroups(group: Tree) -> tuple[int, dict[str, int]]:
    """The fewest pods that meet its tree of subgroups, and the minimum of each leaf."""
    entries = group.entries("spec.subGroups")
    with within("spec.subGroups"):
        check_role_names(each.text("name") for each in entries)
    leaves: dict[str, int] = {}

    def fewest(node: Tree, name: str) -> int:
        children = [each for each in entries if each.text("parent") == name]
        if not children:
            leaves[name] = node.count("minMember", 1)
            return leaves[name]
        sizes = sorted(fewest(each, each.text("name")) for each in children)
        return sum(sizes[: node.count("minSubGroup", len(sizes))])

    if not any(not each.text("parent") for each in entries):
        return 0, {}
    if (pods := fewest(group.part("spec"), "")) > MAX_PODS:
        raise InputError(f"spec.subGroups: a gang has at most {MAX_PODS} pods")
    return pods, leaves


def _topology(group: Tree) -> tuple[str | None, bool]:
    """A node label or the name of a level, and whether it is required."""
    for constraint in group.entries("spec.schedulingConstraints.topology"):
        return constraint.text("key") or None, True
    volcano = group.part("spec.networkTopology")
    if tier := volcano.text("highestTierName") or volcano.count("highestTierAllowed", 0):
        return _level("volcano", tier), volcano.text("mode", "hard") == "hard"
    kai = group.part("spec.topologyConstraint")
    required = kai.text("requiredTopologyLevel")
    if level := required or kai.text("preferredTopologyLevel"):
        return _level(kai.text("topology"), level), bool(required)
    wishes = read_wishes(group.part("metadata.annotations").value)
    return wishes.topology, wishes.topology_required


def _level(topology: str, name: str | int) -> str:
    return f"{topology}:{name}"


def is_level_name(topology: str) -> bool:
    """No node label has a colon."""
    return ":" in topology


def read_layers(manifest: Json) -> dict[str, str]:
    """The node label of each level that one of TOPOLOGIES names. Raises InputError."""
    topology, layers = Tree(manifest), {}
    for layer in topology.entries("spec.networkTopologySpec"):
        labels = layer.get("labelKey")
        if isinstance(labels, list) and labels:
            layers[layer.text("topologyLayer")] = str(labels[0])
    for level in topology.entries("spec.levels"):
        for name in filter(None, (level.text("nodeLabel"), level.text("alias"))):
            layers[_level(topology.text("metadata.name"), name)] = level.text("nodeLabel")
    if label := _label_of_hyper_node(topology):
        layers[_level("volcano", topology.count("spec.tier", 0))] = label
        layers[_level("volcano", topology.text("spec.tierName"))] = label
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
