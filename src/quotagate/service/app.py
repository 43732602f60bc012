"""The composition root of `quotagate serve`: what exists, and in what order it starts and stops."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain

from aiohttp import web

from quotagate.kube.client import Client, connect
from quotagate.kube.resources import NODES
from quotagate.service import settings as own
from quotagate.service.access import Doorkeeper
from quotagate.service.addresses import Address
from quotagate.service.dashboard.routes import Dashboard
from quotagate.service.http import application, serve_http
from quotagate.service.informers.live_state import LiveState
from quotagate.service.manager import Manager
from quotagate.service.memory import tame_collector
from quotagate.service.metrics.evictions import eviction_counts
from quotagate.service.metrics.quotas import quota_gauges
from quotagate.service.metrics.registry import Metrics
from quotagate.service.reports.adoption import adoption_report
from quotagate.service.reports.debug import DebugRoutes
from quotagate.service.shadow.mode import Shadow, ShadowState
from quotagate.service.tasks import cancel, first_failure, run_together
from quotagate.settings.build import build_policy, build_reader, build_rules
from quotagate.settings.decisions import PLUGINS, REFUSE_AT_CREATION, SYSTEM_NAMESPACES
from quotagate.settings.model import Values

log = logging.getLogger(__name__)


class Service:
    def __init__(self, client: Client, settings: Values) -> None:
        self._listener = Address.parse(settings[own.LISTEN], own.LISTEN.name)
        self.metrics = Metrics()
        settings = _with_home_exempt(settings)
        policy = build_policy(settings)
        policy = policy._replace(reservation_timeout=settings[own.RESERVATION_TIMEOUT])
        parts = (client, policy, build_reader(settings), build_rules(settings), self.metrics)
        self.mode: Shadow | Manager
        if settings[own.SHADOW]:
            shadowed = ShadowState(*parts, refuses_at_creation=settings[REFUSE_AT_CREATION])
            self.state: LiveState = shadowed
            self.mode = Shadow(shadowed, self.metrics)
        else:
            self.state = LiveState(*parts, settings[own.NAMESPACE])
            self.mode = Manager(client, self.state, self.metrics, settings)
        state = self.state
        self.routes: web.Application = application(
            self.metrics,
            self._gauges,
            ready=self.mode.unready,
            serving=self.mode.not_serving,
            installed=self._not_installed,
        )
        self.routes.add_routes(DebugRoutes(state, self._leads).routes())
        self.routes.router.add_get("/adoption", partial(adoption_report, state))
        findings = self.mode.findings if isinstance(self.mode, Shadow) else None
        dashboard = Dashboard(client, state, settings[own.NAMESPACE], self._role, findings)
        self.routes.add_routes(dashboard.routes())
        if isinstance(self.mode, Shadow):
            self.routes.router.add_get("/shadow", self.mode.report)
        state.reader.chain.time(
            settings[PLUGINS], lambda *labels: self.metrics.plugin_seconds.labels(*labels).observe
        )
        doorkeeper = Doorkeeper(client, trust_loopback=settings[own.TRUST_LOOPBACK])
        self.routes.middlewares.append(doorkeeper.guard)
        self._recount_interval = settings[own.RECOUNT_INTERVAL]
        state.quotas.listeners.append(self._forget_if_deleted)

    async def run(self, stop: asyncio.Event) -> None:
        async with serve_http(self.routes, self._listener), asyncio.TaskGroup() as group:
            # These run on every replica, in shadow mode too.
            follow = partial(self.state.run, self._recount_interval)
            collect = partial(tame_collector, self.state.count_objects, self.state.count_rebuilds)
            running = group.create_task(run_together(follow, collect, self.mode.run))
            await stop.wait()
            log.info("stopping")
            await self.mode.wind_down()
            await cancel(running)

    def _leads(self) -> bool:
        """One replica speaks for the quotas, or a dashboard's sums would count each twice."""
        if isinstance(self.mode, Manager):
            return self.mode.leadership.deciding
        return self.state.current

    def _not_installed(self) -> str | None:
        return self.mode.not_installed() if isinstance(self.mode, Manager) else None

    def _role(self) -> str:
        if isinstance(self.mode, Shadow):
            return "shadow"
        return "leader" if self._leads() else "follower"

    async def _gauges(self) -> Iterable[bytes]:
        evictions = await eviction_counts(self.metrics.evictions, self.state.quota_names())
        if not self._leads():
            return evictions
        quotas = await quota_gauges(self.state, self.state.pods.stranded)
        return chain(evictions, quotas, await self.mode.gauges())

    def _forget_if_deleted(self, quota: str) -> None:
        if self.state.quotas.get(quota) is None:
            self.metrics.forget_quota(quota)


def _with_home_exempt(settings: Values) -> Values:
    """The namespace `default` is everybody's, even if quotagate was put there."""
    home = [] if settings[own.NAMESPACE] == "default" else [settings[own.NAMESPACE]]
    return settings | Values({SYSTEM_NAMESPACES: (*settings[SYSTEM_NAMESPACES], *home)})


async def serve(settings: Values) -> None:
    """Until SIGTERM or SIGINT. Raises KubeError or InputError if it cannot start."""
    stop = asyncio.Event()
    _on_first_signal(stop.set)
    async with connect(settings[own.KUBECONFIG] or None, settings[own.CONTEXT] or None) as client:
        service = Service(client, settings)
        # Wrong credentials or a wrong address are a message now, not a warning for ever.
        await client.request("GET", NODES.path(), query={"limit": "1"})
        with first_failure():
            await service.run(stop)


def _on_first_signal(handle: Callable[[], None]) -> None:
    """A second one ends the process at once."""
    loop = asyncio.get_running_loop()
    numbers = (signal.SIGTERM, signal.SIGINT)

    def once() -> None:
        for number in numbers:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)
        handle()

    for number in numbers:
        loop.add_signal_handler(number, once)
