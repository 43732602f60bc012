"""GPUs that are shared: how a pod asks for part of a card, and how a node cuts its cards up."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from quotagate.engine.model.amounts import Amount, Amounts


class Via(Enum):
    """Who gives a pod its part."""

    # A device plug-in, as a resource of the node. The slices exist already.
    SLICE = auto()
    # A scheduler that puts several pods on one card.
    SCHEDULER = auto()
    # A ResourceClaim. What it takes of a node is in the pod's requests already.
    CLAIM = auto()


class Part(NamedTuple):
    """The same part of each of `number` cards. It costs the larger of its two shares."""

    # The resource that it counts toward.
    gpu: str
    number: int
    via: Via
    memory: Amount = 1
    compute: Amount = 0
    # In place of `memory`, on a node that says how much a card has.
    memory_bytes: int = 0
    # For a slice, its resource. For a scheduler whose parts hold only on its own nodes, its name.
    name: str = ""
    # How many of `gpu` the pod asks for on its account.
    in_place_of: int = 0
    # The resources that are left to its scheduler if no node reports them.
    managed: tuple[str, ...] = ()
    # The cards that it has been given.
    cards: tuple[str, ...] = ()


class Sharing(NamedTuple):
    """What a node says of its cards."""

    gpu: str
    # Of the smallest, in bytes. Zero if it does not say.
    card_memory: int = 0
    # Each resource whose unit is less than a card, and how much of one.
    slices: tuple[tuple[str, Amount], ...] = ()
    # The scheduler that shares them, and the resource in which that counts MiB of their memory.
    scheduler: str = ""
    memory_resource: str = ""

    @property
    def reprices_whole_cards(self) -> bool:
        """Whether it matters to a pod that asks for nothing but `gpu`."""
        return bool(self.memory_resource) or any(name == self.gpu for name, _ in self.slices)


class Selected(dict[str, frozenset[str]]):
    """By node, the cards that a claim accepts. It accepts all on a node that is not listed."""

    def __init__(self, by_node: Iterable[tuple[str, frozenset[str]]]) -> None:
        super().__init__(by_node)
        self._hash = hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash


class CardUse(NamedTuple):
    """What a pod takes of each of `number` different cards of its node."""

    gpu: str
    share: Amount
    number: int = 1
    # Once they are known.
    cards: tuple[str, ...] = ()
    selected: Selected | None = None

    @property
    def is_particular(self) -> bool:
        """Whether a node can have enough free in all, and yet no card for it."""
        return self.share < 1 or self.selected is not None


class Size(NamedTuple):
    """What a pod takes of a node, what its quota pays, and what it needs of single cards."""

    requests: Amounts
    charge: Amounts
    uses: tuple[CardUse, ...] = ()
