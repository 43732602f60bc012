"""Proof that the API server really calls our webhooks: dry runs that they and the guards answer."""

import asyncio
import logging
import time
from dataclasses import replace

from quotagate.api.own_objects import GUARDS_PROBE_NAME, PROBE_ANSWER, PROBE_NAME
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import ELASTIC_QUOTAS
from quotagate.service.install.switch import Switch
from quotagate.service.tasks import Signal

log = logging.getLogger(__name__)


_CONFIRM_SECONDS = 30
_COMPLAIN_AFTER_SECONDS = 20


class Probe:
    def __init__(self, client: Client, switch: Switch, *, guards: bool) -> None:
        self.problem: str | None = "the webhook has not been tried yet"
        self._client = replace(client, attempts=1)
        self._if_unanswered = {
            PROBE_NAME: "the API server does not call the webhook, or cannot reach it"
        }
        if guards:
            self._if_unanswered[GUARDS_PROBE_NAME] = "the admission policies are not in force yet"
        self._switch = switch
        self._doubted = Signal()
        switch.listeners.append(self.doubt)

    def doubt(self) -> None:
        self.problem = "the admission configuration is being installed"
        self._doubted.notify()

    async def run(self) -> None:
        while True:
            await self._prove()
            await self._doubted.wait(_CONFIRM_SECONDS)

    async def _prove(self) -> None:
        started, complained = time.monotonic(), False
        while not self._switch.off and (problem := await self._try()):
            self.problem = problem
            waited = time.monotonic() - started
            if waited > _COMPLAIN_AFTER_SECONDS and not complained:
                log.warning("not in force: %s", problem)
                complained = True
            await asyncio.sleep(min(0.05 + waited / 10, 2))
        self.problem = "switched off" if self._switch.off else None

    async def _try(self) -> str | None:
        for name, problem in self._if_unanswered.items():
            quota = {"metadata": {"name": name, "namespace": self._switch.namespace}}
            try:
                await self._client.create(ELASTIC_QUOTAS, quota, dry_run=True)
            except KubeError as error:
                if PROBE_ANSWER not in error.message:
                    return f"a dry run failed: {error}"
            else:
                return problem
        return None
