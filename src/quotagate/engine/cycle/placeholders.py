"""Pods that stand in for a gang's pods to come."""

from itertools import count

from quotagate.engine.model.objects import Pod, PodTemplate, Stage

_NUMBERS = count()


def placeholder_for(first: Pod, role: str, template: PodTemplate) -> Pod:
    return Pod(
        f"placeholder-{next(_NUMBERS)}",
        first.namespace,
        f"{first.gang} (a pod still to come)",
        template.requests,
        template.charge,
        Stage.GATED,
        quota=first.quota,
        priority=first.priority,
        created=first.created,
        preemptible=first.preemptible,
        may_displace=first.may_displace,
        placement=template.placement,
        labels=first.labels,
        gang=first.gang,
        role=role,
        max_run_time=first.max_run_time,
    )
