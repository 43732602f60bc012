"""What is amiss between Flavors, nodes and quotas. None is refused: they come in any order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from quotagate.api.flavors.flavor import has_labels
from quotagate.api.quotas.quota import Problem
from quotagate.common.errors import did_you_mean
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amount, format_amount
from quotagate.engine.model.objects import Flavor, Node, QuotaSpec
from quotagate.engine.model.wording import some_of

UNKNOWN_FLAVOR = "flavor-unknown"
MINS_ABOVE_MIN = "flavor-mins-above-min"
MIN_NOT_IN_PARENT = "flavor-min-not-in-parent"


def flavor_names(spec: QuotaSpec) -> list[str]:
    keys = (key for key in spec.min.keys() | spec.max.keys() if key.startswith(FLAVOR_PREFIX))
    return sorted(key.removeprefix(FLAVOR_PREFIX) for key in keys)


def flavor_problems(
    spec: QuotaSpec, parent: QuotaSpec | None, flavors: Mapping[str, Flavor]
) -> list[Problem]:
    return [
        Problem(rule, spec.name, message, "quota")
        for rule, message in _breaches(spec, parent, flavors)
    ]


def _breaches(
    spec: QuotaSpec, parent: QuotaSpec | None, flavors: Mapping[str, Flavor]
) -> Iterator[tuple[str, str]]:
    mins: dict[str, dict[str, Amount]] = {}
    for name in flavor_names(spec):
        key = FLAVOR_PREFIX + name
        if name not in flavors:
            void = f"no Flavor is named {name}, so {key} limits and guarantees nothing"
            yield UNKNOWN_FLAVOR, void + did_you_mean(name, flavors)
        elif amount := spec.min.get(key):
            mins.setdefault(flavors[name].resource, {})[name] = amount
            if parent and key not in parent.min:
                yield (
                    MIN_NOT_IN_PARENT,
                    f"its parent {parent.name} has no min of {key}, so its own holds only against "
                    f"its siblings: add {key} to the min of {parent.name}",
                )
    for resource, amounts in mins.items():
        plain, whole = spec.min.get(resource, 0), sum(amounts.values())
        if resource in spec.max and whole > plain:
            parts = ", ".join(f"{name} {format_amount(resource, n)}" for name, n in amounts.items())
            yield (
                MINS_ABOVE_MIN,
                f"its flavor mins ({parts}) add up to more than its min of {resource}, which is "
                f"{format_amount(resource, plain)}: raise that to {format_amount(resource, whole)}",
            )


class FlavorOverlap(NamedTuple):
    # The first by name gets the nodes.
    first: Flavor
    second: Flavor
    nodes: tuple[str, ...]

    def __str__(self) -> str:
        first, second = self.first.name, self.second.name
        where = some_of(self.nodes) if self.nodes else "a node with the labels of both"
        return (
            f"flavors {first} and {second} overlap: {self.first.resource} on {where} counts as "
            f"{first} alone; give them nodeLabels that no node has together"
        )


def flavor_overlaps(flavors: Iterable[Flavor], nodes: Sequence[Node]) -> Iterator[FlavorOverlap]:
    for first, second in combinations(sorted(flavors), 2):
        ours, theirs = set(first.node_labels), set(second.node_labels)
        labels = ours | theirs
        if first.resource != second.resource or len(dict(labels)) < len(labels):
            continue
        both = sorted(
            node.name
            for node in nodes
            if has_labels(node, first)
            and has_labels(node, second)
            and node.allocatable.get(first.resource)
        )
        # Where the labels of one include the other's, any node that comes will be in both.
        if both or labels in (ours, theirs):
            yield FlavorOverlap(first, second, tuple(both))
