"""CompositePodGroups: trees of Kubernetes' own PodGroups, of which so many start together."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from quotagate.api.objects import Json
from quotagate.engine.model.objects import GangSpec, Topology
from quotagate.workloads import native
from quotagate.workloads.fields import Tree
from quotagate.workloads.kinds.table import resource

COMPOSITE_POD_GROUPS = resource("scheduling.k8s.io/v1alpha3", "CompositePodGroup")

# Kubernetes allows four levels. A forged cycle would have no end.
_MOST_LEVELS = 8


class Composite(NamedTuple):
    # How many of its children start together. 0 under the policy `basic`.
    min_groups: int
    topologies: tuple[Topology, ...]
    leaves_whole: bool


def composite_key(namespace: str, name: str) -> str:
    """No PodGroup's key has two slashes."""
    return f"{namespace}/CompositePodGroup/{name}"


def read_composite(manifest: Json) -> Composite:
    spec, name = Tree(manifest).part("spec"), Tree(manifest).text("metadata.name")
    return Composite(
        spec.count("schedulingPolicy.gang.minGroupCount", 0),
        native.read_constraints(spec, f"CompositePodGroup/{name}"),
        native.leaves_whole(spec),
    )


def parent_of(manifest: Json) -> str | None:
    group = Tree(manifest)
    name = group.text("spec.parentCompositePodGroupName")
    return composite_key(group.text("metadata.namespace"), name) if name else None


class Composites:
    """Where fewer children are needed than there are, the first by name are."""

    def __init__(self, changed: Callable[[str], None]) -> None:
        self._changed = changed
        self._composites: dict[str, Composite] = {}
        self._parents: dict[str, str] = {}
        self._children: dict[str, set[str]] = {}

    def set(self, key: str, parent: str | None, composite: Composite | None = None) -> None:
        """For a PodGroup or a composite. `changed` is told of each PodGroup that it bears on."""
        if (parent, composite) == (self._parents.get(key), self._composites.get(key)):
            return
        affected = list(self._leaves(self._line(key)[-1]))
        if old := self._parents.pop(key, None):
            self._children[old].remove(key)
            if not self._children[old]:
                del self._children[old]
        if parent:
            self._parents[key] = parent
            self._children.setdefault(parent, set()).add(key)
        self._composites.pop(key, None)
        self._composites.update({key: composite} if composite else {})
        for each in dict.fromkeys((*affected, *self._leaves(self._line(key)[-1]))):
            self._changed(each)

    def amend(self, key: str, spec: GangSpec) -> GangSpec:
        together: list[str] = []
        for child, parent in zip(line := self._line(key), line[1:], strict=False):
            composite = self._composites.get(parent)
            if composite is None or len(self._children[parent]) < composite.min_groups:
                # A gang of that name never comes, so it waits, and says for what.
                return spec._replace(group=(parent,))
            spec = spec._replace(
                topologies=(*composite.topologies, *spec.topologies),
                leaves_whole=spec.leaves_whole or composite.leaves_whole,
            )
            if composite.min_groups and not spec.follows and (needed := self._needed(parent)):
                if child in self._first_children(parent):
                    together = needed
                else:
                    spec = spec._replace(follows=needed[0])
        return spec._replace(group=tuple(each for each in together if each != key) or spec.group)

    def _line(self, key: str) -> list[str]:
        """It and its ancestors."""
        line = [key]
        while (parent := self._parents.get(line[-1])) and len(line) < _MOST_LEVELS:
            line.append(parent)
        return line

    def _leaves(self, key: str) -> Iterator[str]:
        found = [key]
        for each in found:
            found += sorted(self._children.get(each, set()).difference(found))
        return (each for each in found if each.count("/") == 1)

    def _first_children(self, key: str) -> list[str]:
        composite = self._composites.get(key)
        return sorted(self._children.get(key, ()))[
            : max(composite.min_groups if composite else 0, 1)
        ]

    def _needed(self, key: str) -> list[str]:
        """The PodGroups that must start for it to have started."""
        found = [key]
        for each in found:
            found += [child for child in self._first_children(each) if child not in found]
        return sorted(each for each in found if each.count("/") == 1)
