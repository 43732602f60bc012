"""Which part of its owners a pod is."""

from collections.abc import Sequence

from quotagate.engine.model.objects import Pod
from quotagate.workloads.model import Labels, Layout, Owner, Part


def shaper(owners: Sequence[Owner]) -> Owner | None:
    """The owner whose manifest says which pods there are: the highest that says so."""
    able = [each for each in owners if each.layout.parts or each.fault]
    return next((each for each in reversed(able) if not each.kind.estimated), None) or (
        able[-1] if able else None
    )


def has_labels(pod: Pod, labels: Labels | None) -> bool:
    return labels is not None and all(pod.labels.get(key) == value for key, value in labels)


def part_of(pod: Pod, layout: Layout) -> Part | None:
    return next((part for part in layout.parts if has_labels(pod, part.labels)), None)


def parts_of(pod: Pod, owners: Sequence[Owner]) -> list[Part]:
    return [part for each in owners if (part := part_of(pod, each.layout))]


def is_vital(pod: Pod, owners: Sequence[Owner]) -> bool:
    """Whether its job must be suspended for it to go."""
    return any(has_labels(pod, part.vital) for part in parts_of(pod, owners))


def needs_disruption_target(pod: Pod, owners: Sequence[Owner]) -> bool:
    return any(part.failure_policy.needs_condition for part in parts_of(pod, owners))
