"""Pods that finished while nobody watched. The books have dropped them, but Jobs keep them."""

from datetime import datetime
from typing import NamedTuple

from quotagate.api.objects import PodObject, typed
from quotagate.api.reader import Reader
from quotagate.common.errors import InputError
from quotagate.engine.model.objects import Pod
from quotagate.kube.client import Client
from quotagate.kube.objects import Json
from quotagate.kube.resources import PODS

_FINISHED = "status.phase!=Pending,status.phase!=Running,spec.nodeName!="


class Finished(NamedTuple):
    pod: Pod
    at: int


async def finished_after(client: Client, reader: Reader, moment: int) -> list[Finished]:
    found = []
    async for stored in client.items(PODS, fields=_FINISHED):
        if (end := _end_of(stored)) > moment:
            try:
                found.append(Finished(reader.pod(typed(stored, PodObject)), end))
            except InputError:
                continue  # The view has reported it as malformed.
    return found


def _end_of(pod: Json) -> int:
    """When its last container ended, or 0 if none says so."""
    status = pod.get("status", {})
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    ends = (each.get("state", {}).get("terminated", {}).get("finishedAt") for each in containers)
    return max((int(datetime.fromisoformat(end).timestamp()) for end in ends if end), default=0)
