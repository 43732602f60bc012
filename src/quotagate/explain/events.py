"""What the leader has put on record as events."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from quotagate.engine.model.decisions import Cause, Reason
from quotagate.explain.answer import Happening
from quotagate.explain.subject import Subject
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError, tolerating
from quotagate.kube.objects import Json
from quotagate.kube.resources import EVENTS

EVICTIONS = frozenset(Cause)
PLANNED = "EvictionPlanned"
NOTICES = frozenset((PLANNED, "EvictionWithdrawn"))
# Events with these reasons repeat what a pod's condition said.
WAITS = frozenset(Reason)
RECLAIMS = frozenset(
    (Reason.RECLAIM_PLANNED, Reason.MIN_RUN_TIME, Reason.EVICTION_LIMIT, Reason.RECLAIM_DEADLINE)
) | {Reason.RECLAIMING, Reason.MOVING}


async def read_happenings(client: Client, namespace: str) -> list[Happening] | None:
    """Our events about pods, oldest first. None if the user may not read them."""
    fields = "involvedObject.kind=Pod,source=quotagate"
    with tolerating(403):
        events = client.items(EVENTS, namespace, fields=fields)
        return sorted([_happening(each) async for each in events], key=lambda each: each.time)
    return None


class OwnObject(NamedTuple):
    """A workload's own object."""

    uid: str
    created: float
    # Its last warning, if any.
    notes: list[str]


async def read_owner(client: Client, subject: Subject) -> OwnObject | None:
    """None if it cannot be read."""
    resource, namespace = subject.resource, subject.namespace or ""
    if resource is None:
        return None
    try:
        owner = await client.get(resource, subject.name, namespace)
    except ApiError:
        return None
    notes = []
    fields = f"involvedObject.uid={owner['metadata']['uid']},type=Warning"
    with suppress(ApiError):
        found = [_happening(each) async for each in client.items(EVENTS, namespace, fields=fields)]
        if last := max(found, key=lambda each: each.time, default=None):
            notes.append(f"Its last warning is {last.reason}: {last.message}")
    created = datetime.fromisoformat(owner["metadata"]["creationTimestamp"]).timestamp()
    return OwnObject(owner["metadata"]["uid"], created, notes)


def _happening(event: Json) -> Happening:
    reason, message = event.get("reason", ""), event.get("message", "")
    time = event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]
    pod = event["involvedObject"].get("name", "")
    related = event.get("related") if reason in EVICTIONS or reason == PLANNED else None
    needed_by = f"{related.get('namespace')}/{related.get('name')}" if related else None
    return Happening(time, pod, reason, message, needed_by, event["involvedObject"].get("uid", ""))
