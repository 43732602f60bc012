"""The cluster's devices: which class has which, and on what nodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from quotagate.api.devices.claims import MOST_DEVICES, ClassObject, Given
from quotagate.api.devices.expressions import Expression
from quotagate.api.devices.naming import CLASS_SUFFIX, ClassNames
from quotagate.api.devices.shares import DeviceKind
from quotagate.api.devices.slices import NVIDIA, Sieve, Slice, with_shares
from quotagate.common.errors import InputError
from quotagate.common.interning import shared_text
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.cards import Selected
from quotagate.engine.model.selectors import (
    ANYWHERE,
    NODE_NAME,
    Placement,
    Requirement,
    Selector,
    any_selects,
)
from quotagate.plugins import Amounts

# A device that many claims may share never makes its node full.
_SHARES = 1024
_MOST_CACHED = 512

_Pool = tuple[str, str]


def _passing(sieves: Iterable[Sieve], part: Slice) -> int:
    """The devices that pass them all, as a bitmask."""
    mask = (1 << len(part.names)) - 1
    for sieve in sieves:
        mask &= sieve.mask(part)
    return mask


def _summed(by_resource: Mapping[str, Mapping[str, Amount]]) -> Amounts:
    """Seven sevenths of a card are a card, though each is rounded down."""
    return {resource: math.ceil(sum(each.values())) for resource, each in by_resource.items()}


class _Names(tuple[str, ...]):
    """Thousands of node names, which the engine looks up and hashes as fast as a set."""

    def __init__(self, names: list[str]) -> None:
        self._set = frozenset(names)
        self._hash = super().__hash__()

    def __contains__(self, name: object) -> bool:
        return name in self._set

    def __hash__(self) -> int:
        return self._hash


class Allocated(NamedTuple):
    kind: DeviceKind
    card: str
    # Every resource that counts it: classes may overlap.
    resources: list[str]


class Offer:
    """The devices of one class that match some expressions."""

    def __init__(self) -> None:
        self.by_node: Counter[str] = Counter()
        self.networked: Counter[tuple[Selector, ...]] = Counter()
        self.caveats: set[str] = set()
        # Whether the expressions leave out any device of the class.
        self.narrowed = False
        # How many one node can use, on the node with most and, of those with any, with fewest.
        self.most = self.fewest = 0
        self.kinds: set[DeviceKind] = set()
        # On nodes where the class has other devices too: the cards that these are on.
        self.cards: dict[str, set[str]] = {}
        self._where: dict[int, tuple[Selector, ...]] = {}

    @cached_property
    def selected(self) -> Selected | None:
        by_node = ((node, frozenset(cards)) for node, cards in self.cards.items())
        return Selected(by_node) if self.cards else None

    def where(self, devices: int) -> tuple[Selector, ...]:
        """The nodes that may have so many, as terms of a node selector."""
        devices = min(devices, MOST_DEVICES + 1)
        if devices not in self._where:
            local = devices - self.networked.total()
            names = sorted(name for name, found in self.by_node.items() if found >= local)
            terms = [(Requirement(NODE_NAME, "In", _Names(names)),)] if names else []
            reached = [term for reach in self.networked for term in reach] if local <= 0 else []
            self._where[devices] = (*terms, *reached)
        return self._where[devices]


class Catalog:
    def __init__(self) -> None:
        self.classes: dict[str, list[Sieve]] = {}
        self.names = ClassNames()
        # The one node whose capacity counts the devices on the network.
        self.anchor: str | None = None
        self._pool_of: dict[str, _Pool] = {}
        self._pools: dict[_Pool, dict[str, tuple[Slice, ...]]] = defaultdict(dict)
        # Of each pool's newest generation, by node. None stands for the network.
        self._current: dict[str | None, dict[_Pool, list[Slice]]] = defaultdict(dict)
        self._sieves: dict[str, Sieve] = {}
        self._members: dict[str, list[tuple[Slice, int]]] = {}
        self._offers: dict[tuple[str, tuple[str, ...], Placement], Offer | str] = {}

    def set_class(self, name: str, stored: ClassObject | None) -> str | None:
        """None removes it. Returns what is wrong with it, if anything."""
        self._forget_offers()
        sieves, problem = [], None
        try:
            self.names.note(name, stored)
        except InputError as error:
            problem = str(error)
        if stored is None:
            self.classes.pop(name, None)
            return None
        for index, selector in enumerate(stored.spec.selectors):
            try:
                sieves.append(Sieve(Expression(selector.cel.expression, trusted=True)))
            except InputError as error:
                problem = f"spec.selectors[{index}] is assumed to match every device: {error}"
        self.classes[name] = sieves
        return problem

    def set_slice(self, name: str, parts: tuple[Slice, ...] | None) -> set[str | None]:
        """None removes it. Returns the nodes whose devices may have changed."""
        self._forget_offers()
        changed: set[str | None] = set()
        if pool := self._pool_of.pop(name, None):
            changed |= self._change_pool(pool, name, None)
        if parts:
            pool = self._pool_of[name] = (parts[0].driver, parts[0].pool)
            changed |= self._change_pool(pool, name, parts)
        return changed

    def resource(self, device_class: str) -> str:
        return shared_text(self.names.counted_as(device_class + CLASS_SUFFIX))

    def gpu_of(self, kind: DeviceKind, resource: str) -> str:
        """What such a device, claimed as that resource, is a part of."""
        return self.resource(NVIDIA) if kind.is_nvidia_gpu else resource

    def usual_kind(self, device_class: str) -> DeviceKind:
        return DeviceKind(is_nvidia_gpu=device_class in ("mig.nvidia.com", "vfio.gpu.nvidia.com"))

    def on_node(self, name: str, labels: Mapping[str, str]) -> tuple[Amounts, Amounts]:
        """What pods can take on a node, and what it adds to the cluster's capacity."""
        # By resource: how many of it each card, or each device, is.
        usable: dict[str, dict[str, Amount]] = defaultdict(dict)
        owned: dict[str, dict[str, Amount]] = defaultdict(dict)
        for part in (*self._on(name), *self._on(None)):
            is_usable = part.node or any_selects(part.reach, labels, name)
            is_owned = part.node or name == self.anchor
            for resource, unit, takes, counts in self._units(part):
                if takes and is_usable:
                    usable[resource][unit] = takes
                if is_owned:
                    owned[resource][unit] = counts
        return _summed(usable), _summed(owned)

    def allocated(self, given: Given, node: str | None) -> Allocated | None:
        for place in (node, None) if node else list(self._current):
            for part in self._current.get(place, {}).get((given.driver, given.pool), ()):
                if given.device in part.names:
                    index, masks = part.names.index(given.device), self._by_resource(part)
                    resources = [name for name, mask in masks.items() if mask >> index & 1]
                    return Allocated(part.kinds[index], part.cards[index], resources)
        return None

    def _units(self, part: Slice) -> Iterator[tuple[str, str, int, Amount]]:
        """A resource, a card or a device, how many of it pods can take, and how many it is."""
        for resource, mask in self._by_resource(part).items():
            for index in part.each(mask):
                kind, card = part.kinds[index], part.cards[index]
                gpu, is_shared = self.gpu_of(kind, resource), part.shareable >> index & 1
                device = f"{part.pool}/{part.names[index]}"
                if gpu != resource or (is_shared and not kind.capacities):
                    yield resource, device, 1 + is_shared * _SHARES, 1
                if kind.is_a_slice:
                    yield gpu, card, gpu == resource, kind.share
                elif kind.is_nvidia_gpu or kind.capacities or not is_shared:
                    yield gpu, card, 1, 1

    def offer(
        self,
        device_class: str,
        expressions: tuple[str, ...] = (),
        tolerations: Placement = ANYWHERE,
    ) -> Offer:
        """Raises InputError if an expression cannot be evaluated."""
        key = (device_class, expressions, tolerations)
        if key not in self._offers:
            if len(self._offers) > _MOST_CACHED:
                self._offers.clear()
            try:
                sieves = list(map(self._sieve, expressions))
                self._offers[key] = self._offer(device_class, sieves, tolerations)
            except InputError as error:
                self._offers[key] = str(error)
        found = self._offers[key]
        if isinstance(found, str):
            raise InputError(found)
        return found

    def _offer(self, device_class: str, sieves: list[Sieve], tolerations: Placement) -> Offer:
        offer = Offer()
        passed_over, masks = set(), []
        for part, whole in self._members_of(device_class):
            mask = whole & _passing(sieves, part) & ~part.untolerated(tolerations)
            if mask != whole:
                passed_over.add(part.node)
            if mask and part.node:
                offer.by_node[part.node] += mask.bit_count()
            elif mask:
                offer.networked[part.reach] += mask.bit_count()
                offer.caveats.add("network devices")
            masks.append((part, mask))
        for kinds, mask in {(part.kinds, mask) for part, mask in masks}:
            offer.kinds.update(kind for index, kind in enumerate(kinds) if mask >> index & 1)
        for part, mask in masks if passed_over else ():
            if mask and part.node and part.node in passed_over:
                cards = offer.cards.setdefault(part.node, set())
                cards.update(part.cards[index] for index in part.each(mask))
        offer.narrowed = bool(passed_over)
        offer.most = max(offer.by_node.values(), default=0) + offer.networked.total()
        offer.fewest = min((*offer.by_node.values(), *offer.networked.values()), default=0)
        return offer

    def _members_of(self, device_class: str) -> list[tuple[Slice, int]]:
        sieves = self.classes.get(device_class)
        if sieves is not None and device_class not in self._members:
            parts = [part for node in self._current for part in self._on(node)]
            self._members[device_class] = [(p, m) for p in parts if (m := _passing(sieves, p))]
        return self._members.get(device_class, [])

    def _sieve(self, text: str) -> Sieve:
        if text not in self._sieves:
            if len(self._sieves) > _MOST_CACHED:
                self._sieves.clear()
            self._sieves[text] = Sieve(Expression(text, trusted=False))
        return self._sieves[text]

    def _on(self, node: str | None) -> Iterator[Slice]:
        for parts in self._current.get(node, {}).values():
            yield from parts

    def _by_resource(self, part: Slice) -> dict[str, int]:
        masks: dict[str, int] = defaultdict(int)
        for name, sieves in self.classes.items():
            if mask := _passing(sieves, part):
                masks[self.resource(name)] |= mask
        return masks

    def _change_pool(
        self, pool: _Pool, name: str, parts: tuple[Slice, ...] | None
    ) -> set[str | None]:
        before = {part.node for part in self._newest(pool)}
        for node in before:
            del self._current[node][pool]
            if not self._current[node]:
                del self._current[node]
        if parts:
            self._pools[pool][name] = parts
        else:
            del self._pools[pool][name]
        newest = with_shares(self._newest(pool))
        for part in newest:
            self._current[part.node].setdefault(pool, []).append(part)
        if not newest:
            del self._pools[pool]
        return before | {part.node for part in newest}

    def _newest(self, pool: _Pool) -> list[Slice]:
        parts = [part for each in self._pools[pool].values() for part in each]
        newest = max((part.generation for part in parts), default=0)
        return [part for part in parts if part.generation == newest]

    def _forget_offers(self) -> None:
        self._members.clear()
        self._offers.clear()
