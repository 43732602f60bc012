"""What workloads held and used, by day, for bills and for the dashboard."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from quotagate.api.gpus.amounts import gpus_in
from quotagate.engine.model.amounts import Amount, add_to
from quotagate.history.records import Transfer, Workload
from quotagate.history.store import History
from quotagate.policies.budgets import DAY
from quotagate.usage.daily import day_of
from quotagate.usage.jobs import Jobs, JobUse

_ByFlavors = dict[tuple[str, ...], dict[str, Amount]]


class GpuUse(NamedTuple):
    """GPU-seconds."""

    allocated: float = 0
    # The part of it that Prometheus had figures for, and the part of that which was used.
    measured: float = 0
    used: float = 0

    def plus(self, other: "GpuUse") -> "GpuUse":
        return GpuUse(*(a + b for a, b in zip(self, other, strict=True)))

    def in_hours(self) -> dict[str, float]:
        return {f"{name}_hours": round(n / 3600, 6) for name, n in self._asdict().items()}


def gpu_use_of(workload: Workload, first_day: int = 0) -> GpuUse:
    allocated = measured = used = 0.0
    for shape in workload.shapes:
        if gpus := gpus_in(shape.charge):
            for day, seconds in shape.seconds.items():
                if day >= first_day:
                    allocated += gpus[1] * seconds
    for day, (known, busy) in workload.gpu_use.items():
        if day >= first_day:
            measured, used = measured + known, used + busy
    return GpuUse(allocated, measured, used)


async def jobs_by_day(history: History, first: str, last: str, until: int) -> Jobs:
    """`until` is the time of usage's last save, which may be later than the history's."""
    jobs: dict[tuple[str, str], list[JobUse]] = defaultdict(list)
    async for page in history.pages(first):
        for workload in page.workloads:
            workload.count_until(until)
            for day, quota, use in days_of(workload):
                if first <= day <= last:
                    jobs[day, quota].append(use)
    return jobs


def days_of(workload: Workload) -> Iterator[tuple[str, str, JobUse]]:
    """Each day and quota in which it held room."""
    gpu = next(filter(None, (gpus_in(shape.charge) for shape in workload.shapes)), ("", 0))[0]
    job = f"{workload.namespace}/{workload.title}"
    by_stay = list(_stays(workload))
    gpu_seconds: dict[int, float] = defaultdict(float)
    for _, held in by_stay:
        for day, by_flavors in held.items():
            gpu_seconds[day] += _amount_of(gpu, by_flavors)
    for stay, held in by_stay:
        for day, by_flavors in held.items():
            # Prometheus' figures are kept by day, not by quota.
            part = _amount_of(gpu, by_flavors) / gpu_seconds[day] if gpu_seconds[day] else 0
            figures = (part * each for each in workload.gpu_use.get(day, (0, 0)))
            use = JobUse(job, workload.namespace, stay.member, by_flavors, gpu, *figures)
            yield day_of(day * DAY), stay.path[-1], use


def _stays(workload: Workload) -> Iterator[tuple[Transfer, dict[int, _ByFlavors]]]:
    """What it held in each of its quotas, by day."""
    now = Transfer(0, workload.path, workload.member, [each.seconds for each in workload.shapes])
    before: list[dict[int, int]] = []
    for stay in (*workload.transfers, now):
        held: dict[int, _ByFlavors] = defaultdict(dict)
        for number, (shape, days) in enumerate(zip(workload.shapes, stay.seconds, strict=False)):
            earlier = before[number] if number < len(before) else {}
            for day, seconds in days.items():
                if own := seconds - earlier.get(day, 0):
                    add_to(held[day].setdefault(shape.flavors, {}), shape.charge, own)
        before = stay.seconds
        yield stay, held


def _amount_of(resource: str, by_flavors: _ByFlavors) -> Amount:
    return sum(amounts.get(resource, 0) for amounts in by_flavors.values())
