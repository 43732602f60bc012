"""Kueue's quotas, which are by flavor and resource, as mins, maxes and Flavors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from quotagate.common.names import MAX_NAME, usable_name
from quotagate.common.quantities import ONE
from quotagate.engine.model.amounts import CPU_FLAVOR_SUFFIX, Amount, total
from quotagate.engine.model.objects import Flavor
from quotagate.importers.drafts import Draft
from quotagate.importers.fields import listed
from quotagate.importers.trees import weights

# A flavor's name, and a resource.
Slot = tuple[str, str]
Labels = tuple[tuple[str, str], ...]


@dataclass
class Member:
    """A ClusterQueue or a Cohort."""

    draft: Draft
    cohort: str = ""
    weight: int = ONE
    # In the order in which Kueue tries them. A cohort's come to include its members'.
    nominal: dict[Slot, Amount] = field(default_factory=dict)
    # Only where there is a limit.
    borrowing: dict[Slot, Amount] = field(default_factory=dict)
    lending: dict[Slot, Amount] = field(default_factory=dict)


def size(
    trees: Sequence[Sequence[Member]], labels: Mapping[str, Labels], notes: list[str]
) -> list[Flavor]:
    """Each tree is a top and all below it, parents first. `labels` are the ResourceFlavors'."""
    for tree in trees:
        _add_up(tree)
    kept = [_slots_kept_apart(tree[0], labels, notes) for tree in trees]
    queues = [member for tree in trees for member in tree if not member.draft.is_parent]
    flavors = _flavors({slot for slots in kept for slot in slots}, queues, labels, notes)
    for tree, slots in zip(trees, kept, strict=True):
        # Other cohorts' flavors of the same resources are closed to this one.
        resources = {resource for _, resource in slots}
        keys = {slot: flavor.key for slot, flavor in flavors.items() if slot[1] in resources}
        for member in tree:
            _bound(member, tree[0], keys)
    return list(flavors.values())


def _add_up(tree: Sequence[Member]) -> None:
    members = {member.draft: member for member in tree}
    for member in reversed(tree):
        for child in member.draft.children:
            for slot, amount in members[child].nominal.items():
                member.nominal[slot] = member.nominal.get(slot, 0) + amount


def _slots_kept_apart(top: Member, labels: Mapping[str, Labels], notes: list[str]) -> list[Slot]:
    kept = []
    for resource in dict.fromkeys(resource for _, resource in top.nominal):
        names = [flavor for flavor, each in top.nominal if each == resource]
        unknown = [name for name in names if not labels.get(name)]
        if not unknown and len({labels[name] for name in names}) == len(names):
            kept += [(name, resource) for name in names]
        elif len(names) > 1:
            why = f"no ResourceFlavor with nodeLabels is given for {listed(unknown)}"
            why = why if unknown else "two have the same nodeLabels"
            notes.append(
                f"{top.draft.name}: its flavors are added up for {resource}, so the quota of "
                f"one can be used on another's nodes: {why}"
            )
    return kept


def _flavors(
    slots: set[Slot], queues: Iterable[Member], labels: Mapping[str, Labels], notes: list[str]
) -> dict[Slot, Flavor]:
    """A Flavor is of one resource. The later a queue lists it, the more it costs."""
    orders = {
        tuple(slot for slot in queue.nominal if slot in slots and slot[1] == resource)
        for queue in queues
        for resource in {resource for _, resource in queue.nominal}
    }
    costs = dict.fromkeys(slots, 1)
    for order in sorted(orders, key=lambda order: (-len(order), order)):
        for earlier, later in pairwise(order):
            costs[later] = max(costs[later], costs[earlier] + 1)
    if any(list(order) != sorted(order, key=costs.__getitem__) for order in orders):
        notes.append("queues list their flavors in different orders; a Flavor has one cost for all")
    flavors: dict[Slot, Flavor] = {}
    for flavor, resource in sorted(slots):
        name = _name(flavor, resource, slots, {each.name for each in flavors.values()})
        flavors[flavor, resource] = Flavor(name, resource, labels[flavor], costs[flavor, resource])
    return flavors


def _name(flavor: str, resource: str, slots: set[Slot], taken: set[str]) -> str:
    """Its only device keeps the flavor's name. Only a flavor of cpu may end in -cpu."""
    devices = [each for name, each in slots if name == flavor and "/" in each]
    stem, suffix = usable_name(flavor), "-" + usable_name(resource.rpartition("/")[2])[:20]
    if resource != "cpu" and suffix.endswith(CPU_FLAVOR_SUFFIX):
        suffix += "s"
    if stem.endswith(CPU_FLAVOR_SUFFIX):
        stem = stem.removesuffix(CPU_FLAVOR_SUFFIX)
    elif devices == [resource]:
        suffix = ""
    stem = stem[: MAX_NAME - len(suffix) - 6].rstrip("-.")
    name, number = stem + suffix, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}{suffix}"
    return name


def _bound(member: Member, top: Member, keys: Mapping[Slot, str]) -> None:
    def ours(amounts: Mapping[Slot, Amount]) -> dict[str, Amount]:
        by_resource = total({resource: n} for (_, resource), n in amounts.items())
        return total([by_resource, {keys[slot]: n for slot, n in amounts.items() if slot in keys}])

    draft, own = member.draft, member.nominal
    most = {
        slot: min(n + member.borrowing.get(slot, top.nominal[slot]), top.nominal[slot])
        for slot, n in own.items()
    }
    draft.min = ours(own)
    # Kueue admits nothing that needs a resource or a flavor which the queue does not list.
    draft.max = ours(dict.fromkeys((*top.nominal, *keys), 0) | most)
    if member.lending:
        draft.lending_limit = ours({s: min(member.lending.get(s, n), n) for s, n in own.items()})
    if member is not top:
        draft.weight = weights(member.weight, draft.max)
