"""What an autoscaler says may come, and what it is asked for."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from quotagate.engine.model.amounts import NOTHING, Amount, Amounts
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.selectors import Placement, Requirement, Selector, Taint

# In `NodeGroup.room`: no bound is known, so the quotas' maxes are the bound.
UNBOUNDED = 1 << 62
# Both autoscalers give a node this long to arrive.
TIME_TO_ARRIVE = 900
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


Labels = Mapping[str, Selector]


def by_label(requirements: Iterable[Requirement]) -> Labels:
    found: dict[str, Selector] = {}
    for each in requirements:
        found[each.key] = (*found.get(each.key, ()), each)
    return found


class NodeGroup(NamedTuple):
    """Nodes that an autoscaler may add: a NodePool, or a node group."""

    # As a message names it: `NodePool gpu`.
    name: str
    # What it may still add to the capacity, of each resource that it is known to supply.
    room: Amounts
    # What the labels of a new node meet. Of several values, the autoscaler picks one for the pod.
    labels: Labels = MappingProxyType({})
    taints: tuple[Taint, ...] = ()
    # A new node's allocatable, where all are alike, and how many more nodes there may be.
    size: Amounts = NOTHING
    nodes: int = UNBOUNDED
    # The autoscaler picks any value of these labels. One that ends in `/` stands for a domain.
    picks: tuple[str, ...] = ()
    # Nodes that have been ordered and have yet to arrive.
    is_growing: bool = False
    # Why the autoscaler has stopped trying it for now.
    refusal: str = ""
    # Whether it grows for pods that claim devices.
    serves_claims: bool = True

    def knows(self, label: str) -> bool:
        """Whether the autoscaler can tell its value before the node has booted."""
        return label in self.labels or any(
            label == each or (each[-1] == "/" and label.startswith(each)) for each in self.picks
        )

    def values_of(self, label: str) -> list[str] | None:
        """None if they are not listed."""
        own = self.labels.get(label, ())
        listed = next((each.values for each in own if each.operator == "In"), None)
        return None if listed is None else [v for v in listed if all(r.accepts(v) for r in own)]

    def can_meet(self, selector: Selector) -> bool:
        """Whether the autoscaler would make a node for a pod that requires this."""
        for key, required in by_label(selector).items():
            asked = required + self.labels.get(key, ())
            listed = next((each.values for each in asked if each.operator == "In"), None)
            values: Iterable[str | None] = (None,)
            if self.knows(key) and listed is not None:
                values = listed
            elif self.knows(key) and all(each.operator != "DoesNotExist" for each in asked):
                continue
            if not any(all(each.accepts(value) for each in asked) for value in values):
                return False
        return True

    def may_have(self, labels: Selector) -> bool:
        """Also by labels that its nodes get only once they run."""
        return self.can_meet(tuple(each for each in labels if self.knows(each.key)))

    def suits(self, placement: Placement, also: Selector) -> bool:
        required = placement.node_selector + also
        each_set = (*placement.also, *filter(None, [placement.affinity]))
        return (
            placement.tolerates(self.taints)
            and self.can_meet(required)
            and all(any(t and self.can_meet(required + t) for t in terms) for terms in each_set)
        )

    def supplies(self, need: Amounts) -> bool:
        """Whether its nodes could take such a pod, if it may grow."""
        return bool(self.pods_to_a_node(need)) if self.size else need.keys() <= {"pods", *self.room}

    def pods_to_a_node(self, need: Amounts) -> int:
        """For a group whose size is known."""
        size = {"pods": UNBOUNDED, **self.size}
        return int(min(size.get(resource, 0) // amount for resource, amount in need.items()))

    def holds(self, need: Amounts) -> int:
        """How many such pods its new nodes could take."""
        if self.size:
            return self.nodes * self.pods_to_a_node(need)
        counts = (self.room.get(r, 0) // amount for r, amount in need.items() if r != "pods")
        return int(min(counts, default=UNBOUNDED)) if self.nodes else 0

    def without(self, need: Amounts, pods: int) -> "NodeGroup":
        """Once it has grown for so many such pods."""
        if self.size:
            return self._replace(nodes=self.nodes + -pods // self.pods_to_a_node(need))
        room: Mapping[str, Amount] = {r: n - need.get(r, 0) * pods for r, n in self.room.items()}
        return self._replace(room=room)


class WantedPods(NamedTuple):
    like: Pod
    number: int
    # What their nodes must have, besides what the pod itself requires.
    require: Selector


class NodeRequest(NamedTuple):
    """Nodes for all of a gang, or for none. The gang stays gated meanwhile."""

    # As `namespace/name`.
    gang: str
    quota: str
    pod_sets: tuple[WantedPods, ...]
    uids: frozenset[str]


class Answer(StrEnum):
    """What has become of a `NodeRequest`."""

    ASKED = "Asked"
    ACCEPTED = "Accepted"
    ON_THEIR_WAY = "OnTheirWay"
    REFUSED = "Refused"
    # It could not be made at all, so the pods themselves must ask.
    UNHEARD = "Unheard"
