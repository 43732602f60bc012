"""Naming the kinds that a command passes over."""

from collections import Counter
from collections.abc import Collection, Iterable

from quotagate.files.documents import Warn
from quotagate.files.other_systems import Kind, kind_of
from quotagate.files.sources import Source
from quotagate.state.files.kinds import is_read, near_miss
from quotagate.validation.names import pod_templates
from quotagate.workloads.kinds.table import Kinds

DEPLOYMENT = ("apps", "Deployment")


def warn_of_skipped(
    sources: Iterable[Source],
    owners: Kinds,
    warn: Warn,
    also_read: Collection[Kind] = (DEPLOYMENT,),
) -> None:
    """An object that only looks like one of ours has a warning of its own."""
    counts: Counter[Kind] = Counter()
    makes_pods = False
    for source in sources:
        if not (is_read(source, owners) or kind_of(source) in also_read or near_miss(source)):
            counts[kind_of(source)] += 1
            makes_pods = makes_pods or any(pod_templates(source.manifest.get("spec"), "spec"))
    if counts:
        named = (
            f"{n} {kind}{f' ({group})' if group else ''}" for (group, kind), n in counts.items()
        )
        hint = ": to count a workload, give the Pods or the Job that it would make"
        warn(f"skipped {', '.join(named)}{hint if makes_pods else ''}")
