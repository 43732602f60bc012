"""Kubernetes events, as `kubectl describe` shows them."""

import logging
import secrets
from typing import Literal

from quotagate.engine.model.wording import instant
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.kube.resources import EVENTS, PODS, Resource
from quotagate.service import clock
from quotagate.service.controllers.fair_queue import FairQueue
from quotagate.state.store import Subject

log = logging.getLogger(__name__)

_WORKERS = 2
_MOST_QUEUED = 10_000
_LONGEST_MESSAGE = 1024


def _reference(resource: Resource, subject: Subject) -> Json:
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "name": subject.name,
        "namespace": subject.namespace,
        "uid": subject.uid,
    }


class Events:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue: FairQueue[Json] = FairQueue()
        self._queued = 0

    @property
    def idle(self) -> bool:
        return self._queue.idle

    def emit(
        self,
        resource: Resource,
        subject: Subject,
        reason: str,
        message: str,
        kind: Literal["Normal", "Warning"] = "Warning",
        *,
        related: Subject | None = None,
    ) -> None:
        """Best effort, and never waits. A `related` pod is left out if of another namespace."""
        if self._queued >= _MOST_QUEUED:
            return
        now = instant(clock.now())
        name = f"{subject.name[:200].rstrip('.-')}.{secrets.token_hex(8)}"
        event = {
            "metadata": {"name": name, "namespace": subject.namespace or "default"},
            "involvedObject": _reference(resource, subject),
            "type": kind,
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": "quotagate"},
            "reportingComponent": "quotagate",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        if related and related.namespace == subject.namespace:
            event["related"] = _reference(PODS, related)
        self._queued += 1
        self._queue.put(reason, event)

    async def run(self) -> None:
        await self._queue.serve(self._send, _WORKERS)

    async def _send(self, event: Json) -> None:
        self._queued -= 1
        try:
            await self._client.create(EVENTS, event)
        except KubeError as error:
            log.info("dropped the event %s: %s", event["reason"], error)
