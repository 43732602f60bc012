"""What is known of a node group from the nodes that it has, or has had."""

from quotagate.api.gpus.pods import cards_in_slices
from quotagate.api.gpus.table import GPU
from quotagate.engine.model.amounts import Amount, Amounts, add_to, is_device
from quotagate.engine.model.autoscaling import UNBOUNDED, Labels, by_label
from quotagate.engine.model.objects import Node
from quotagate.engine.model.selectors import HOSTNAME, Requirement


class Members:
    def __init__(self) -> None:
        self.count = 0
        self.total: dict[str, Amount] = {}
        # It outlasts its node, so that a group which has shrunk to none can still be sized.
        self.sample: Node | None = None
        # Those that a new node like it would have.
        self.labels: Labels = {}
        self.resources: set[str] = set()

    def remember(self, earlier: "Members") -> None:
        self.sample, self.labels, self.resources = earlier.sample, earlier.labels, earlier.resources

    def add(self, node: Node, sign: int) -> None:
        self.count += sign
        add_to(self.total, node.counted_capacity, sign)
        if sign > 0:
            self.resources.update(r for r, n in node.allocatable.items() if n)
            self.resources.update(r for r, n in node.counted_capacity.items() if n)
            # A node reports its devices some time after it has joined.
            if self.sample is None or _devices(node.allocatable) > _devices(
                self.sample.allocatable
            ):
                self.sample, labels = node, {**node.labels, HOSTNAME: "(new)"}
                self.labels = by_label(Requirement(k, "In", (v,)) for k, v in labels.items())


def _devices(amounts: Amounts) -> Amount:
    return sum(amount for resource, amount in amounts.items() if is_device(resource))


def with_cards(room: Amounts) -> Amounts:
    """A limit of MIG slices says that it supplies the GPUs that they are cut from."""
    cards = cards_in_slices({r: amount for r, amount in room.items() if amount != UNBOUNDED})
    return {GPU: cards, **room} if cards else room
