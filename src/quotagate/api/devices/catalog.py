"""The cluster's devices: which class has which, and on what nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from quotagate.api.devices.claims import MOST_DEVICES, ClassObject, Given
from quotagate.api.devices.expressions import Expression
from quotagate.api.devices.naming import CLASS_SUFFIX, ClassNames
from quotagate.api.devices.slices import Sieve, Slice
from quotagate.common.errors import InputError
from quotagate.common.interning import shared_text
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.selectors import NODE_NAME, Requirement, Selector, any_selects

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


class _Names(tuple[str, ...]):
    """Thousands of node names, which the engine looks up and hashes as fast as a set."""

    def __init__(self, names: list[str]) -> None:
        self._set = frozenset(names)
        self._hash = super().__hash__()

    def __contains__(self, name: object) -> bool:
        return name in self._set

    def __hash__(self) -> int:
        return self._hash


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
        self._where: dict[int, tuple[Selector, ...]] = {}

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
        self._offers: dict[tuple[str, tuple[str, ...]], Offer | str] = {}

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

    def on_node(self, name: str, labels: Mapping[str, str]) -> tuple[Amounts, Amounts]:
        """What pods can take on a node, and what it adds to the cluster's capacity."""
        usable: Counter[str] = Counter()
        owned: Counter[str] = Counter()
        for part in (*self._on(name), *self._on(None)):
            for resource, mask in self._by_resource(part).items():
                if part.node or any_selects(part.reach, labels, name):
                    shareable = (mask & part.shareable).bit_count()
                    usable[resource] += mask.bit_count() + shareable * _SHARES
                if part.node or name == self.anchor:
                    owned[resource] += mask.bit_count()
        return usable, owned

    def resources_with(self, given: Given, node: str | None) -> list[str]:
        """Every resource that counts an allocated device: classes may overlap."""
        for place in (node, None):
            for part in self._current.get(place, {}).get((given.driver, given.pool), ()):
                if given.device in part.names:
                    bit = 1 << part.names.index(given.device)
                    return [name for name, mask in self._by_resource(part).items() if mask & bit]
        return []

    def offer(self, device_class: str, expressions: tuple[str, ...] = ()) -> Offer:
        """Raises InputError if an expression cannot be evaluated."""
        key = (device_class, expressions)
        if key not in self._offers:
            if len(self._offers) > _MOST_CACHED:
                self._offers.clear()
            try:
                self._offers[key] = self._offer(device_class, list(map(self._sieve, expressions)))
            except InputError as error:
                self._offers[key] = str(error)
        found = self._offers[key]
        if isinstance(found, str):
            raise InputError(found)
        return found

    def _offer(self, device_class: str, sieves: list[Sieve]) -> Offer:
        offer = Offer()
        passed_over = set()
        for part, whole in self._members_of(device_class):
            mask = whole & _passing(sieves, part)
            if mask != whole:
                passed_over.add(part.node)
            if mask and part.node:
                offer.by_node[part.node] += mask.bit_count()
            elif mask:
                offer.networked[part.reach] += mask.bit_count()
            offer.caveats.update(name for name, which in part.caveats if which & mask)
        offer.narrowed = bool(passed_over)
        if not passed_over.isdisjoint(offer.by_node):
            offer.caveats.add("mixed devices on one node")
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
        newest = self._newest(pool)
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
