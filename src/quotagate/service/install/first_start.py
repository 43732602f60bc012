"""Holds back the readiness probe on a new install, so that `helm install --wait` means in force.

The API server reaches only ready pods, so somebody has to be ready before anything can be proven.
That is the leader, once it has installed everything. The others wait for the proof.
"""

from collections.abc import Callable
from datetime import datetime

from quotagate.api.own_objects import WEBHOOK_CONFIGURATION
from quotagate.kube.client import Client
from quotagate.kube.resources import MUTATING_WEBHOOKS
from quotagate.service import clock
from quotagate.service.tasks import persist, wait_until

# Longer than Helm waits. After that a replica that starts is wanted at once, to end an outage.
_NEW_SECONDS = 600
# The API server reloads its admission policies once a second.
_RELOAD_SECONDS = 1.2


class FirstStart:
    def __init__(self, client: Client) -> None:
        self.problem: str | None = "quotas are not in force yet: see /readyz"
        self._client = client
        self._age = 0.0

    async def run(self, installed_by_us: Callable[[], bool], proven: Callable[[], bool]) -> None:
        await persist("read the webhook configuration", self._read_age)
        if self._age < _NEW_SECONDS:
            await wait_until(lambda: proven() or installed_by_us(), _NEW_SECONDS - self._age)
            await wait_until(proven, _RELOAD_SECONDS)
        self.problem = None

    async def _read_age(self) -> None:
        if stored := await self._client.find(MUTATING_WEBHOOKS, WEBHOOK_CONFIGURATION):
            created = datetime.fromisoformat(stored["metadata"]["creationTimestamp"])
            self._age = clock.now() - created.timestamp()
