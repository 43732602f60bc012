"""What the meter is told, read off the engine."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from quotagate.api.flavors.flavor import has_labels
from quotagate.common.steps import Steps
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import FLAVOR_PREFIX, NOTHING, Amounts, add_to, total
from quotagate.engine.model.fractions import scaled
from quotagate.engine.model.objects import RESERVED_QUOTAS, Pod
from quotagate.engine.model.terms import NO_TERMS, Terms
from quotagate.service.controllers.usage.finished import Finished
from quotagate.status.paths import path_of
from quotagate.status.to_come import Room, rooms_to_come
from quotagate.usage.daily import Held, Holder, Holders, divided
from quotagate.usage.meter import Holding, Meter, Run

# Finding who holds what means looking at every pod of a quota. This many take about 10 ms.
PODS_A_SECOND = 3000
_PODS_A_STEP = 200

_Charges = list[tuple[Pod, Amounts]]


class Readings:
    """A quota's total is always exact. Who holds it may lag, where very many pods change."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._terms: Mapping[str, Terms] = {}
        self._holders: dict[str, Holders] = {}
        # The quotas whose pods are to be looked at, longest waiting first.
        self._stale: dict[str, None] = {}
        self._allowance = 0

    def follow(self, terms: Mapping[str, Terms]) -> set[str]:
        """Returns the quotas whose min or kind of member has changed."""
        before, self._terms = self._terms, terms
        pairs = ((n, before.get(n, NO_TERMS), terms.get(n, NO_TERMS)) for n in {*before, *terms})
        return {
            n for n, old, new in pairs if (old.min, old.members_by) != (new.min, new.members_by)
        }

    def take(self, engine: Engine, changed: set[str], now: int) -> Steps[None]:
        """Call it once a second."""
        # The engine reports no change of a quota that is gone.
        gone = set(self._meter.billed).difference(engine.quotas, RESERVED_QUOTAS)
        changed = changed | gone
        self._stale |= dict.fromkeys(changed)
        self._allowance = min(self._allowance + PODS_A_SECOND, PODS_A_SECOND)
        looked_at = set()
        for name in list(self._stale):
            if self._allowance <= 0:
                break
            charges = engine.charges(name)
            self._allowance -= len(charges)
            yield from self._find_holders(engine, name, charges)
            looked_at.add(name)
        to_come = rooms_to_come(engine) if changed or looked_at else {}
        for name in changed | looked_at:
            yield from self._hold(engine, name, now, to_come.get(name, ()))

    def recall(
        self, engine: Engine, name: str, now: int, finished: Sequence[Finished] = ()
    ) -> Steps[None]:
        """After a gap: a pod has held its node ever since it got it, or until it finished."""
        if not (finished or engine.has_pods(name)):
            return
        path, charges, runs = path_of(engine, name), engine.charges(name), dict[str, Run]()
        for alike, holder, charge in self._admitted(engine, name, charges):
            began = {pod.uid: int(pod.since) for pod in alike if pod.node and pod.since}
            runs |= {uid: Run(min(at, now), None, holder, charge) for uid, at in began.items()}
            yield
        label = self._member_label(engine, name)
        for pod, end in finished:
            if pod.since and pod.uid not in runs and (since := int(pod.since)) < min(end, now):
                charge = self._charge_on_its_node(engine, pod)
                runs[pod.uid] = Run(since, min(end, now), holder_of(pod, label), charge)
            yield
        yield from self._find_holders(engine, name, charges)
        yield from self._meter.recall(path, self._min(engine, name), runs.values(), now)
        yield from self._hold(engine, name, now)

    def resume(self, engine: Engine, now: int) -> Steps[None]:
        """After `recall`. Room for pods to come has no known start, so it counts from now."""
        for name, rooms in rooms_to_come(engine).items():
            yield from self._hold(engine, name, now, rooms)

    def _charge_on_its_node(self, engine: Engine, pod: Pod) -> Amounts:
        """Where flavors overlap, the node counts for the first by name."""
        charge, node = dict(engine.priced(pod).charge), engine.node(pod.node or "")
        unflavored = {resource for resource, amount in charge.items() if amount}
        for _, flavor in sorted(engine.flavors.items()):
            if flavor.resource in unflavored and node and has_labels(node, flavor):
                unflavored.remove(flavor.resource)
                charge[flavor.key] = charge[flavor.resource]
                self._meter.flavors[flavor.key] = flavor.resource
        return charge

    def _member_label(self, engine: Engine, name: str) -> str:
        along = (self._terms.get(each, NO_TERMS) for each in reversed(path_of(engine, name)))
        return next((terms.members_by for terms in along if terms.members_by), "")

    def _find_holders(self, engine: Engine, name: str, charges: _Charges) -> Steps[None]:
        holders: dict[Holder, Held] = defaultdict(lambda: Held({}, {}))
        for alike, holder, charge in self._admitted(engine, name, charges):
            add_to(holders[holder].used, charge, len(alike))
            if off_node := sum(not pod.node for pod in alike):
                add_to(holders[holder].off_node, charge, off_node)
            yield
        self._holders[name] = dict(holders)
        self._stale.pop(name, None)
        # Getting a node changes none of the quota's figures, so nothing else would tell us.
        if any(held.off_node for held in holders.values()):
            self._stale[name] = None

    def _admitted(
        self, engine: Engine, name: str, charges: _Charges
    ) -> Iterator[tuple[list[Pod], Holder, Amounts]]:
        """In short runs of pods that are charged alike, with the charge of each."""
        if not charges:
            return
        label = self._member_label(engine, name)

        def likeness(each: tuple[Pod, Amounts]) -> tuple[Holder, Amounts]:
            return holder_of(each[0], label), each[1]

        for start in range(0, len(charges), _PODS_A_STEP):
            step = (each for each in charges[start : start + _PODS_A_STEP] if each[1])
            for (holder, charge), alike in groupby(step, likeness):
                yield [pod for pod, _ in alike], holder, charge

    def _without_a_holder(self, engine: Engine, name: str) -> set[str]:
        """Resources that the quota has begun to use since its pods were looked at."""
        used = engine.own_used(name) if engine.has_pods(name) else NOTHING
        known = [held.used for held in self._holders.get(name, {}).values()]
        return {r for r in used if used[r] and not any(each.get(r) for each in known)}

    def _hold(
        self, engine: Engine, name: str, now: int, to_come: Sequence[Room] = ()
    ) -> Steps[None]:
        # Proportions may lag, but hours that nobody holds could never be billed to anyone.
        looked_for: set[str] = set()
        while new := self._without_a_holder(engine, name) - looked_for:
            looked_for |= new
            yield from self._find_holders(engine, name, engine.charges(name))
        self._tell_meter(engine, name, now, to_come)
        yield

    def _tell_meter(self, engine: Engine, name: str, now: int, to_come: Sequence[Room]) -> None:
        if not (has_pods := engine.has_pods(name)):
            self._holders.pop(name, None)
        if not (has_pods or to_come):
            self._meter.release(name, now)
            return
        used = engine.own_used(name) if has_pods else NOTHING
        holders = _fitted(self._holders.get(name, {}), used)
        if to_come:
            used = total([used, *(room.charge for room in to_come)])
            _add_off_node(holders, to_come, self._member_label(engine, name))
        self._meter.flavors |= _flavors_in(engine, used)
        self._meter.hold(
            Holding(path_of(engine, name), self._min(engine, name), used, holders), now
        )

    def _min(self, engine: Engine, name: str) -> Amounts:
        spec = engine.quotas.get(name)
        return {**spec.own, **self._terms.get(name, NO_TERMS).min} if spec else NOTHING


def holder_of(pod: Pod, label: str) -> Holder:
    return Holder(
        pod.namespace, pod.namespace if label == "namespace" else pod.labels.get(label, "")
    )


def _add_off_node(holders: dict[Holder, Held], rooms: Sequence[Room], label: str) -> None:
    for pod, charge in rooms:
        held = holders.setdefault(holder_of(pod, label), Held({}, {}))
        add_to(held.used, charge)
        add_to(held.off_node, charge)


def _flavors_in(engine: Engine, used: Amounts) -> dict[str, str]:
    names = [key.removeprefix(FLAVOR_PREFIX) for key in used if key.startswith(FLAVOR_PREFIX)]
    found = (engine.flavors.get(name) for name in names)
    return {flavor.key: flavor.resource for flavor in found if flavor}


def _fitted(holders: Holders, used: Amounts) -> dict[Holder, Held]:
    """The same proportions, adding up to what the quota uses now."""
    fitted = {holder: Held({}, {}) for holder in holders}
    for resource, amount in used.items():
        before = [held.used.get(resource, 0) for held in holders.values()]
        if not amount or not any(before):
            continue
        for holder, old, new in zip(holders, before, divided(amount, before), strict=True):
            if new:
                fitted[holder].used[resource] = new
                if off_node := holders[holder].off_node.get(resource):
                    fitted[holder].off_node[resource] = scaled(off_node, new, old)
    return {holder: held for holder, held in fitted.items() if held.used}
