"""Workloads as the rows that `simulate` reads: one for each pod."""

from collections.abc import Iterator, Sequence

from quotagate.api.gpus.pods import cards_in_slices
from quotagate.api.gpus.table import GPU, HAMI
from quotagate.engine.model.amounts import Amounts, as_quantity
from quotagate.history.records import State, Workload
from quotagate.history.times import whole_instant

_COLUMNS = ("name", "quota", "submit", "duration", "priority", "gang", "max-run-time", "member")


def trace_of(workloads: Sequence[Workload]) -> Iterator[list[object]]:
    """The header and the rows, of workloads that have started."""
    shapes = [shape for each in workloads for shape in each.shapes]
    # Few charges differ, so each is worked out once.
    asked = {each: _asked(dict(each)) for each in {tuple(s.charge.items()) for s in shapes}}
    named = {name for charge in asked.values() for name in charge}
    # No node lists HAMi's resources, and the GPU column has what they come to.
    resources = sorted(named - {"pods", *HAMI.keys}) or ["cpu"]
    amounts = {
        key: [as_quantity(r, charge[r]) if charge.get(r) else "" for r in resources]
        for key, charge in asked.items()
    }
    has_flavors = any(shape.flavors for shape in shapes)
    yield [*_COLUMNS, *["flavor"] * has_flavors, *resources]
    for each in sorted(_each_once(workloads), key=lambda each: each.submitted):
        name = f"{each.namespace}.{each.name}"
        gang = f"{name}.{each.uid or each.submitted}" if each.is_gang else ""
        # The replay makes its own evictions, so the time before a real one is not work to do.
        whole = each.earlier + each.ran
        duration = max(each.ran - each.lost if 0 < each.lost < each.ran else whole, 1)
        shared = [each.quota, whole_instant(each.submitted), duration, each.priority, gang]
        shared += [each.max_run_time or "", each.member]
        part, pods, number = _usual_part(each), each.pods, 0
        for shape in each.shapes:
            flavor = [shape.flavors[0] if shape.flavors else ""] * has_flavors
            rest = [*shared, *flavor, *amounts[tuple(shape.charge.items())]]
            for _ in range(min(max(round(shape.peak * part), 1), shape.peak)):
                yield [f"{name}-{number}" if pods > 1 else name, *rest]
                number += 1


def _asked(charge: Amounts) -> Amounts:
    """A charge has its MIG slices in its GPUs too, and the replay would add them again."""
    if GPU not in charge or not (sliced := cards_in_slices(charge)):
        return charge
    others = {name: amount for name, amount in charge.items() if name != GPU}
    whole_cards = int(charge[GPU] - sliced)
    return others | {GPU: whole_cards} if whole_cards > 0 else others


def _each_once(workloads: Sequence[Workload]) -> Iterator[Workload]:
    """Pods that left every quota and came back have a second record, which covers the first."""
    ran_before = sorted((each for each in workloads if each.earlier), key=lambda each: each.earlier)
    covering = {each.identity: each for each in ran_before}
    for each in workloads:
        later = covering.get(each.identity, each) if each.state == State.TRANSFERRED else each
        is_same_run = (later.started or 0) < (each.ended or 0)
        if not (is_same_run and later.earlier > each.earlier):
            yield each


def _usual_part(workload: Workload) -> float:
    """Of its largest size. A service that grew for an hour is not that large for a month."""
    most = workload.ran * workload.pods
    return workload.pod_seconds / most if most and not workload.is_gang else 1
