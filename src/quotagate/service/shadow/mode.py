"""The parts of shadow mode, wired together. None of them writes to the cluster."""

import asyncio
import logging

from aiohttp import web

from quotagate.api.objects import PodObject
from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.policy import Policy
from quotagate.kube.client import Client
from quotagate.kube.objects import Json
from quotagate.service import clock
from quotagate.service.controllers.side_jobs import on_the_side
from quotagate.service.http import json_reply
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.registry import Metrics
from quotagate.service.shadow.findings import Findings
from quotagate.service.shadow.pods import PodJudge
from quotagate.service.shadow.quotas import QuotaJudge
from quotagate.service.shadow.runtimes import Runtimes
from quotagate.service.tasks import run_together, wait_until
from quotagate.service.webhook.creation_limit import CreationLimit
from quotagate.service.webhook.pod_steps import Check, may_use_quota
from quotagate.workloads.reader import WorkloadReader

log = logging.getLogger(__name__)


class ShadowState(LiveState):
    """Its engine is shown each new pod as gated."""

    def __init__(
        self,
        client: Client,
        policy: Policy,
        reader: WorkloadReader,
        rules: Rules,
        metrics: Metrics,
        *,
        refuses_at_creation: bool,
    ) -> None:
        super().__init__(client, policy, reader, rules, metrics)
        self.findings = Findings(metrics)
        limit: list[Check] = [CreationLimit(self).check] if refuses_at_creation else []
        self.judge = PodJudge(self, self.findings, [may_use_quota, *limit])
        self.quotas.listeners.append(QuotaJudge(self, self.findings).notice)

    def present(self, pod: Pod, stored: PodObject | None) -> Pod:
        return self.judge.present(pod, stored)


class Shadow:
    def __init__(self, state: ShadowState, metrics: Metrics) -> None:
        self._state = state
        self._metrics = metrics
        self._loaded = False
        self._findings, self._pods = state.findings, state.judge
        self._runtimes = Runtimes(state)

    async def run(self) -> None:
        self._loaded = await wait_until(lambda: self._state.current)
        log.info("ready", extra={"shadow": True})
        compare = on_the_side(self._state.health, self._metrics, self._runtimes.run)
        await run_together(self._judge, compare)

    async def wind_down(self) -> None:
        self._loaded = False

    def not_serving(self) -> str | None:
        return None if self._loaded else "the cluster has not been read yet"

    def unready(self) -> str | None:
        return self.not_serving()

    async def gauges(self) -> list[bytes]:
        return await self._runtimes.gauges()

    def findings(self) -> Json:
        return self._findings.report() | {"runtimes": self._runtimes.report()}

    async def report(self, _: web.Request) -> web.Response:
        return json_reply(self.findings())

    async def _judge(self) -> None:
        state = self._state
        while True:
            await wait_until(lambda: self._state.current)
            due, now = state.engine.next_decision, clock.now()
            if self._pods.has_arrivals or (due is not None and due <= now):
                with state.guarded():
                    await self._pods.decide()
                    state.engine.take_changed()
                await asyncio.sleep(0)
            else:
                await state.health.stirred.wait(None if due is None else due - now)
