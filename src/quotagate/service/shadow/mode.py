"""The parts of shadow mode, wired together. None of them is given a client."""

import asyncio
import logging

from aiohttp import web

from quotagate.kube.objects import Json
from quotagate.service import clock
from quotagate.service.controllers.side_jobs import on_the_side
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.metrics.registry import Metrics
from quotagate.service.reports.debug import json_reply
from quotagate.service.shadow.findings import Findings
from quotagate.service.shadow.pods import PodJudge
from quotagate.service.shadow.quotas import QuotaJudge
from quotagate.service.shadow.runtimes import Runtimes
from quotagate.service.tasks import run_together, wait_until
from quotagate.service.webhook.creation_limit import CreationLimit
from quotagate.service.webhook.pod_steps import Check, may_use_quota
from quotagate.settings.build import build_rules
from quotagate.settings.decisions import REFUSE_AT_CREATION
from quotagate.settings.model import Values

log = logging.getLogger(__name__)


class Shadow:
    def __init__(self, view: ClusterView, metrics: Metrics, settings: Values) -> None:
        self._view = view
        self._metrics = metrics
        self._loaded = False
        self._findings = Findings(metrics)
        self._runtimes = Runtimes(view)
        checks: list[Check] = [may_use_quota]
        if settings[REFUSE_AT_CREATION]:
            checks.append(CreationLimit(view).check)
        self._pods = PodJudge(view, self._findings, checks)
        view.pods.present = self._pods.present
        view.quotas.listeners.append(QuotaJudge(view, build_rules(settings), self._findings).notice)

    async def run(self) -> None:
        self._loaded = await wait_until(lambda: self._view.current)
        log.info("ready", extra={"shadow": True})
        compare = on_the_side(self._view.books, self._metrics, self._runtimes.run)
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
        books = self._view.books
        while True:
            await wait_until(lambda: self._view.current)
            due, now = books.engine.next_decision, clock.now()
            if self._pods.has_arrivals or (due is not None and due <= now):
                with books.guarded():
                    await self._pods.decide()
                    books.engine.take_changed()
                await asyncio.sleep(0)
            else:
                await books.stirred.wait(None if due is None else due - now)
