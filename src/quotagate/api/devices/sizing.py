"""What a pod's claims cost, and what they need of a node."""

from collections import Counter

from quotagate.api.devices.catalog import Catalog, Offer
from quotagate.api.devices.claims import MOST_DEVICES, Claim, Option
from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.selectors import Selector

# Of one pod. Further ones are taken to match.
MOST_EXPRESSIONS = 8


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

    def size(self, name: str, claim: Claim) -> tuple[Amounts, Amounts]:
        """What the claim takes of a node, and what it is charged."""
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
        requests: Counter[str] = Counter()
        charge: Counter[str] = Counter()
        for options in claim.requests:
            least, worst = self._request(name, options)
            requests += least
            charge += worst
        return requests, charge

    def _allocated(self, claim: Claim) -> tuple[Amounts, Amounts]:
        options = {each.name: each for options in claim.requests for each in options}
        requests: Counter[str] = Counter()
        charge: Counter[str] = Counter()
        for given in claim.given or ():
            if (option := options.get(given.request)) and not option.admin:
                resource = self._catalog.resource(option.device_class)
                charge[resource] += 1
                requests.update({resource, *self._catalog.resources_with(given, self._node)})
        if claim.reach is not None:
            self.also.append(claim.reach)
        return requests, charge

    def _request(self, name: str, options: tuple[Option, ...]) -> tuple[Counter[str], Counter[str]]:
        """The least that the scheduler may give, and the most."""
        catalog = self._catalog
        possible = [o for o in options if catalog.offer(o.device_class).most >= (o.devices or 1)]
        least: list[Counter[str]] = []
        worst: Counter[str] = Counter()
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
            resource = catalog.resource(option.device_class)
            least.append(Counter({} if option.admin else {resource: needed}))
            if not option.admin:
                whole = min(catalog.offer(option.device_class).most or MOST_DEVICES, MOST_DEVICES)
                worst |= Counter({resource: option.devices or whole})
        if not said_by_count:
            self.also.append(tuple(terms))
        for other in least[1:]:
            self.unmodelled.add("alternative devices")
            least[0] &= other
        if worst and (len(least) > 1 or any(option.devices is None for option in options)):
            amounts = ", ".join(f"{resource}={count}" for resource, count in sorted(worst.items()))
            self.notes.append(
                f"the size of {name} is not known until it is allocated, "
                f"so it is charged at its worst case until then: {amounts}"
            )
        return least[0], worst

    def _offer(self, name: str, option: Option) -> Offer:
        key = (option.device_class, option.expressions)
        try:
            if option.expressions and key not in self._evaluated:
                if len(option.expressions) > self._allowance:
                    raise InputError(f"the pod has more than {MOST_EXPRESSIONS} selectors")
                self._allowance -= len(option.expressions)
                self._evaluated.add(key)
            return self._catalog.offer(*key)
        except InputError as error:
            self.unmodelled.add("device selectors")
            self.notes.append(f"a selector of {name} is assumed to match its whole class: {error}")
            return self._catalog.offer(option.device_class)
