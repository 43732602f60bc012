"""Conditions that somebody should hear about, each as one event when it begins."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from quotagate.engine.model.amounts import format_amount
from quotagate.engine.model.objects import DEFAULT_QUOTA
from quotagate.kube.resources import ELASTIC_QUOTAS, PODS, Resource
from quotagate.service.controllers.events import Events
from quotagate.service.controllers.owner_events import hazard_event
from quotagate.service.informers.live_state import LiveState
from quotagate.state.store import Subject

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 2


class Concern(NamedTuple):
    # The same for as long as it is the same concern, whatever its numbers do.
    key: Hashable
    resource: Resource
    subject: Subject
    reason: str
    message: str


Finder = Callable[[LiveState], Iterator[Concern]]


def malformed_objects(state: LiveState) -> Iterator[Concern]:
    for store in state.stores:
        for found in store.malformed.values():
            yield Concern(found, store.resource, found.identity, "Malformed", found.problem)


def inexact_claims(state: LiveState) -> Iterator[Concern]:
    engine = state.engine
    reason = "ClaimsEstimated" if state.reader.related.has_devices else "ClaimsNotCharged"
    for uid, notes in state.pods.dependents.notes.items():
        if (pod := engine.pod(uid)) and engine.membership(pod.namespace, pod.quota).gated:
            yield Concern(uid, PODS, pod, reason, "; ".join(notes[:3]))


def squeezed_mins(state: LiveState) -> Iterator[Concern]:
    if default := state.quotas.stored(DEFAULT_QUOTA):
        for resource, (mins, left) in state.engine.squeezed().items():
            message = (
                f"pods outside every quota leave {format_amount(resource, max(left, 0))} of "
                f"{resource} for mins that add up to {format_amount(resource, mins)}; give those "
                "pods a quota, or see --cap-default-quota"
            )
            yield Concern(resource, ELASTIC_QUOTAS, default.identity, "MinsSqueezed", message)


def stranded_pods(state: LiveState) -> Iterator[Concern]:
    message = (
        "it waits for koord-scheduler, and a pod's scheduler cannot be changed: "
        "delete it and create it again, or let its controller do so"
    )
    for uid in state.pods.stranded:
        if pod := state.engine.pod(uid):
            yield Concern(uid, PODS, pod, "NeedsRecreating", message)


def inconsistent_quotas(state: LiveState) -> Iterator[Concern]:
    if state.rules.warns:
        for name, problems in state.quotas.problems.items():
            if stored := state.quotas.stored(name):
                for each in problems:
                    key = (stored.identity.uid, each.rule)
                    yield Concern(key, ELASTIC_QUOTAS, stored.identity, "BreaksRule", str(each))


def fragile_jobs(state: LiveState) -> Iterator[Concern]:
    """Each hazard of a pod that we may evict."""
    for namespace, quota, hazards in state.workloads.at_risk:
        if state.engine.membership(namespace, quota).gated:
            for hazard in hazards:
                yield Concern(hazard, *hazard_event(namespace, hazard))


FINDERS: list[Finder] = [
    fragile_jobs,
    inconsistent_quotas,
    malformed_objects,
    inexact_claims,
    squeezed_mins,
    stranded_pods,
]


async def raise_concerns(
    state: LiveState, events: Events, finders: Sequence[Finder] = FINDERS
) -> None:
    known: set[Hashable] = set()
    while True:
        if state.current:
            found = {(each.reason, each.key): each for find in finders for each in find(state)}
            for key in found.keys() - known:
                _, resource, subject, reason, message = found[key]
                events.emit(resource, subject, reason, message)
                # Its store has logged each malformed object, and a job's concern is its owner's.
                if resource is not PODS and reason not in ("Malformed", "EvictionMayFail"):
                    log.warning("%s", message, extra={"reason": reason, "object": subject.name})
            known = set(found)
        await asyncio.sleep(_PERIOD_SECONDS)
