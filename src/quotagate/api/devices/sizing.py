"""What a pod's claims cost, and what they need of a node."""

from collections import Counter
from dataclasses import dataclass, field

from quotagate.api.devices.catalog import Allocated, Catalog, Offer
from quotagate.api.devices.claims import MOST_DEVICES, Claim, Option
from quotagate.api.devices.shares import DeviceKind, read_quantities
from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import Amount, add_to
from quotagate.engine.model.cards import CardUse, Part, Via
from quotagate.engine.model.selectors import Selector

# Of one pod. Further ones are taken to match.
MOST_EXPRESSIONS = 8


@dataclass
class ClaimSize:
    # What it takes of a node, and of single cards there.
    requests: dict[str, Amount] = field(default_factory=dict)
    uses: list[CardUse] = field(default_factory=list)
    # How many devices of each class it is charged, and what parts of cards those are.
    charge: Counter[str] = field(default_factory=Counter)
    parts: list[Part] = field(default_factory=list)

    def add(self, other: "ClaimSize") -> None:
        add_to(self.requests, other.requests)
        self.uses += other.uses
        self.charge += other.charge
        self.parts += other.parts

    def add_part(self, gpu: str, resource: str, devices: int, share: Amount) -> None:
        if (gpu, share) != (resource, 1):
            in_place_of = devices if gpu == resource else 0
            self.parts.append(Part(gpu, devices, Via.CLAIM, share, in_place_of=in_place_of))

    @property
    def whole_charge(self) -> dict[str, Amount]:
        charge: dict[str, Amount] = dict(self.charge)
        for part in self.parts:
            add_to(charge, {part.gpu: part.number * part.memory - part.in_place_of})
        return charge


class Sizer:
    """Sizes the claims of one pod, and collects what they have in common."""

    def __init__(self, catalog: Catalog, node: str | None) -> None:
        self._catalog = catalog
        self._node = node
        self._evaluated: set[tuple[str, tuple[str, ...]]] = set()
        self._allowance = MOST_EXPRESSIONS
        self.also: list[tuple[Selector, ...]] = []
        self.unmodelled: set[str] = set()
        # What its author should hear.
        self.notes: list[str] = []
        # The most that the claims' specs allow, by class. Only a replaced claim changes it.
        self.asked: Counter[str] = Counter()

    def size(self, name: str, claim: Claim) -> ClaimSize:
        for options in claim.requests:
            most: Counter[str] = Counter()
            for each in options:
                if not each.admin:
                    most |= Counter({each.device_class: each.devices or MOST_DEVICES})
            self.asked += most
        if claim.given is not None:
            return self._allocated(claim)
        if claim.constrained:
            self.unmodelled.add("device constraints")
        size = ClaimSize()
        for options in claim.requests:
            size.add(self._request(name, options))
        return size

    def _allocated(self, claim: Claim) -> ClaimSize:
        options = {each.name: each for options in claim.requests for each in options}
        catalog, size = self._catalog, ClaimSize()
        for given in claim.given or ():
            if not (option := options.get(given.request)) or option.admin:
                continue
            resource = catalog.resource(option.device_class)
            device = catalog.allocated(given, self._node) or Allocated(DeviceKind(), "", [])
            gpu = catalog.gpu_of(device.kind, resource)
            share = device.kind.share_for(
                read_quantities(given.consumed_capacity) or option.capacity
            )
            size.charge[resource] += 1
            size.add_part(gpu, resource, 1, share)
            for each in {resource, *device.resources, *(() if device.kind.is_a_slice else [gpu])}:
                is_of_a_card = (
                    each == catalog.gpu_of(device.kind, each) and not device.kind.is_a_slice
                )
                add_to(size.requests, {each: share if is_of_a_card else 1})
                if device.card and (is_of_a_card or not device.kind.is_partition):
                    size.uses.append(CardUse(each, share if is_of_a_card else 1, 1, (device.card,)))
        if claim.reach is not None:
            self.also.append(claim.reach)
        return size

    def _request(self, name: str, options: tuple[Option, ...]) -> ClaimSize:
        """It takes the least that the scheduler may give, and is charged the most."""
        catalog = self._catalog
        possible = [o for o in options if catalog.offer(o.device_class).most >= (o.devices or 1)]
        sizes: list[ClaimSize] = []
        terms: list[Selector] = []
        said_by_count = len(options) == 1
        for option in possible or options:
            offer = self._offer(name, option)
            self.unmodelled |= offer.caveats
            if option.devices is None and offer.fewest != offer.most:
                self.unmodelled.add("all devices of a node")
            needed = option.devices or offer.fewest or 1
            terms += offer.where(needed)
            said_by_count &= not (option.admin or offer.narrowed)
            sizes.append(ClaimSize() if option.admin else self._option(option, offer, needed))
        if not said_by_count:
            self.also.append(tuple(terms))
        size = sizes[0] if len(sizes) == 1 else _either(sizes)
        if len(sizes) > 1:
            self.unmodelled.add("alternative devices")
        if (size.charge or size.parts) and (
            len(sizes) > 1 or any(option.devices is None for option in options)
        ):
            amounts = ", ".join(f"{r}={count}" for r, count in sorted(size.whole_charge.items()))
            self.notes.append(
                f"the size of {name} is not known until it is allocated, "
                f"so it is charged at its worst case until then: {amounts}"
            )
        return size

    def _option(self, option: Option, offer: Offer, needed: int) -> ClaimSize:
        catalog, size = self._catalog, ClaimSize()
        resource, everything = (
            catalog.resource(option.device_class),
            catalog.offer(option.device_class),
        )
        most = option.devices or min(everything.most or MOST_DEVICES, MOST_DEVICES)
        # With no such device yet, one of NVIDIA's classes is still of its GPUs.
        kinds = offer.kinds or everything.kinds or {catalog.usual_kind(option.device_class)}
        gpu = catalog.gpu_of(max(kinds), resource)
        shares = [kind.share_for(option.capacity) for kind in kinds]
        size.charge[resource] = most
        size.add_part(gpu, resource, most, max(shares))
        has_slices = any(kind.is_a_slice for kind in kinds)
        fitted, share = (resource, 1) if has_slices else (gpu, min(shares))
        size.requests = {resource: needed, fitted: needed * share}
        if share < 1 or offer.selected:
            # One card can give a request several partitions, but one device cannot be two.
            is_cut = any(kind.is_partition for kind in kinds)
            use = CardUse(fitted, share, 1 if is_cut else needed, selected=offer.selected)
            size.uses = [use] * min(needed, MOST_DEVICES) if is_cut else [use]
        return size

    def _offer(self, name: str, option: Option) -> Offer:
        key = (option.device_class, option.expressions)
        try:
            if option.expressions and key not in self._evaluated:
                if len(option.expressions) > self._allowance:
                    raise InputError(f"the pod has more than {MOST_EXPRESSIONS} selectors")
                self._allowance -= len(option.expressions)
                self._evaluated.add(key)
            return self._catalog.offer(*key, option.tolerations)
        except InputError as error:
            self.unmodelled.add("device selectors")
            self.notes.append(f"a selector of {name} is assumed to match its whole class: {error}")
            return self._catalog.offer(option.device_class, (), option.tolerations)


def _either(sizes: list[ClaimSize]) -> ClaimSize:
    """What all of the alternatives take, and of each resource the most that any is charged."""
    either = ClaimSize(
        {r: min(each.requests.get(r, 0) for each in sizes) for r in sizes[0].requests}
    )
    charges = [each.whole_charge for each in sizes]
    for resource in {name for charge in charges for name in charge}:
        most = max(charge.get(resource, 0) for charge in charges)
        either.charge[resource] = int(most)
        if rest := most - int(most):
            either.parts.append(Part(resource, 1, Via.CLAIM, rest))
    either.requests = {resource: n for resource, n in either.requests.items() if n}
    either.charge = +either.charge
    return either
