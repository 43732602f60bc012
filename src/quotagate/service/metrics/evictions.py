"""The eviction counter, with a zero for every quota and cause.

`rate` and `increase` see only the change between two scrapes, so a series that first appears
with a reclaim would hide that reclaim. Followers export the zeros too, since they may lead next.
"""

from collections.abc import Iterable

from prometheus_client import Counter

from quotagate.engine.model.decisions import Cause
from quotagate.service.metrics.text import Family, label_text
from quotagate.service.tasks import Pacer


async def eviction_counts(counter: Counter, quotas: Iterable[str]) -> list[bytes]:
    [family] = counter.collect()
    name, pacer = f"{family.name}_total", Pacer()
    counts: dict[str, dict[str, float]] = {quota: {} for quota in quotas}
    for sample in family.samples:
        if sample.name == name:
            counts.setdefault(sample.labels["quota"], {})[sample.labels["cause"]] = sample.value
    text = Family(name, family.documentation)
    for quota, causes in counts.items():
        text.add_each(label_text(quota=quota), {c: causes.get(c, 0) for c in Cause}, "cause")
        await pacer.breathe()
    return list(text.pieces())
