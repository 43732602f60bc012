"""The built-in plug-ins."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from quotagate.api import keys
from quotagate.api.annotations import parse_object
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.quantities import parse_non_negative, to_whole_amounts
from quotagate.engine.model.amounts import NOTHING, total
from quotagate.engine.model.selectors import Selector, selects
from quotagate.plugins import Amounts, NodeInfo, Plugin, PodInfo, Standing

BATCH_RENAMES = {f"koordinator.sh/{n}": f"kubernetes.io/{n}" for n in ("batch-cpu", "batch-memory")}
_DEVICES = ("gpu", "gpu-core", "gpu-memory", "gpu-memory-ratio", "rdma", "fpga")
RENAMES = BATCH_RENAMES | {f"kubernetes.io/{n}": f"koordinator.sh/{n}" for n in _DEVICES}

_Number = TypeVar("_Number", int, float)
_PRIORITIES = {"koord-prod": 9500, "koord-mid": 7500, "koord-batch": 5500, "koord-free": 3500}
_QOS_CLASSES = ("SYSTEM", "LSE", "LSR", "LS", "BE")
_CPU_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


def renamed(amounts: Mapping[str, _Number], renames: Mapping[str, str]) -> Mapping[str, _Number]:
    """An old name stays where its new name is present too. Those with one new name add up."""
    if renames.keys().isdisjoint(amounts):
        return amounts
    return total(
        {name if renames.get(name, name) in amounts else renames[name]: amount}
        for name, amount in amounts.items()
    )


class Renames(Plugin):
    """Koordinator's deprecated resource names, and any others that the operator lists."""

    def __init__(self, others: Mapping[str, str]) -> None:
        self._renames = {**RENAMES, **others}

    def charge(self, pod: PodInfo, charge: Amounts) -> Amounts:
        return renamed(charge, self._renames)

    def capacity(self, node: NodeInfo, capacity: Amounts) -> Amounts:
        return renamed(capacity, self._renames)


class ReplaceResources(Plugin):
    def charge(self, pod: PodInfo, charge: Amounts) -> Amounts:
        text = pod.annotations.get(keys.REPLACE_RESOURCES)
        if not text:
            return charge
        replaced = dict(charge)
        for pair in text.split(","):
            source, colon, target = (part.strip() for part in pair.partition(":"))
            if not colon:
                raise InputError(
                    f"{keys.REPLACE_RESOURCES}: {quoted(pair)} is not FROM:TO or FROM:"
                )
            amount = replaced.pop(source, None)
            if target and amount is not None:
                # Amounts of cpu are millicores already, which is what its new name counts.
                replaced[target] = replaced.get(target, 0) + amount
        return replaced


class NodeReservation(Plugin):
    def capacity(self, node: NodeInfo, capacity: Amounts) -> Amounts:
        text = node.annotations.get(keys.NODE_RESERVATION)
        if not text:
            return capacity
        with within(keys.NODE_RESERVATION):
            reservation = parse_object(text, '{"resources":{"cpu":"2"}}')
            if reservation.get("applyPolicy") not in (None, "", "Default"):
                return capacity
            reserved = to_whole_amounts(parse_non_negative(reservation.get("resources")))
            if cpus := reservation.get("reservedCPUs"):
                reserved["cpu"] = 1000 * _count_cpus(str(cpus))
        for name in BATCH_RENAMES.values():
            reserved.pop(name, None)
        return {name: max(amount - reserved.get(name, 0), 0) for name, amount in capacity.items()}


def _count_cpus(text: str) -> int:
    mask = 0
    for part in text.split(","):
        match = _CPU_RANGE.fullmatch(part.strip())
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise InputError(f"reservedCPUs: {quoted(text)} is not a CPU list, such as 0-3,8")
        mask |= (2 << int(match[2] or match[1])) - (1 << int(match[1]))
    return mask.bit_count()


class IgnoreOverhead(Plugin):
    def charge(self, pod: PodInfo, charge: Amounts) -> Amounts:
        if not pod.overhead:
            return charge
        return {name: amount - pod.overhead.get(name, 0) for name, amount in charge.items()}


class IgnoreTerminating(Plugin):
    def charge(self, pod: PodInfo, charge: Amounts) -> Amounts:
        return NOTHING if pod.terminating else charge


class Surcharge(NamedTuple):
    add: Amounts
    selector: Selector = ()
    runtime_class: str | None = None


class Surcharges(Plugin):
    def __init__(self, surcharges: tuple[Surcharge, ...]) -> None:
        self._surcharges = surcharges

    def charge(self, pod: PodInfo, charge: Amounts) -> Amounts:
        due = [
            each.add
            for each in self._surcharges
            if each.runtime_class in (None, pod.runtime_class)
            and selects(each.selector, pod.labels)
        ]
        return total([charge, *due]) if due else charge


class KoordinatorPriority(Plugin):
    """A pod with no priority takes that of its Koordinator priority class, or of its QoS class."""

    def standing(self, pod: PodInfo, standing: Standing) -> Standing:
        if standing.priority:
            return standing
        named = _PRIORITIES.get(pod.labels.get(keys.PRIORITY_CLASS, ""))
        by_qos = _PRIORITIES["koord-batch" if _is_best_effort(pod) else "koord-prod"]
        return standing._replace(priority=named or by_qos)


def _is_best_effort(pod: PodInfo) -> bool:
    if (qos := pod.labels.get(keys.QOS_CLASS)) in _QOS_CLASSES:
        return qos == "BE"
    return all(pod.requests.get(r, 0) == pod.overhead.get(r, 0) for r in ("cpu", "memory"))


class PreemptionPolicyLabel(Plugin):
    """As in Koordinator, a pod without the label displaces nobody."""

    def standing(self, pod: PodInfo, standing: Standing) -> Standing:
        policy = pod.labels.get(keys.PREEMPTION_POLICY) or "Never"
        return standing._replace(may_displace=policy != "Never")
