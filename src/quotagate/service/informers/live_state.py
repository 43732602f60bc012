"""A ClusterState that watches keep current, and the repairs that keep the two in step."""

import asyncio
import logging
import time
from functools import partial
from typing import Any

from quotagate.api.objects import PodObject
from quotagate.api.own_objects import DEFAULT_NAMESPACE
from quotagate.api.quotas.rules import Rules
from quotagate.api.related import Change
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.policy import Policy
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import (
    ELASTIC_QUOTAS,
    FLAVORS,
    POD_GROUPS,
    PODS,
    QUOTA_POLICIES,
    UPSTREAM_POD_GROUPS,
    Resource,
)
from quotagate.kube.watcher import all_current
from quotagate.service import clock
from quotagate.service.informers.autoscalers import AutoscalerInformers
from quotagate.service.informers.health import Health
from quotagate.service.informers.informer import Informer, Wiring
from quotagate.service.informers.owners import OwnerInformers
from quotagate.service.informers.pending_writes import PendingWrites
from quotagate.service.informers.pods import WatchedPods
from quotagate.service.informers.quotas import QuotaInformer
from quotagate.service.informers.related import RelatedInformers
from quotagate.service.informers.terms import TermsKeeper
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import Pacer, run_together, wait_until
from quotagate.state.cluster import ClusterState
from quotagate.state.store import Store
from quotagate.workloads.model import Owner
from quotagate.workloads.reader import WorkloadReader
from quotagate.workloads.registry import Sight

log = logging.getLogger(__name__)

_LONGEST_REBUILD_PAUSE = 30
_WATCH_PATIENCE_SECONDS = 10
_CLOCK_TOLERANCE_SECONDS = 5


# How long pods stay with a quota that was deleted or let their namespace go. A GitOps tool may
# prune before it creates, and in that gap every waiting pod would start with no limit.
_LINGER_SECONDS = 30


class LiveState(ClusterState):
    pods: WatchedPods
    is_watched = True

    def __init__(
        self,
        client: Client,
        policy: Policy,
        reader: WorkloadReader,
        rules: Rules,
        metrics: Metrics,
        home: str = DEFAULT_NAMESPACE,
    ) -> None:
        self._metrics, self._policy_as_set = metrics, policy
        super().__init__(policy, reader, rules, linger_seconds=_LINGER_SECONDS, home=home)
        self.health = health = Health()
        self.stir, self.guarded, self.fail = health.stirred.notify, health.guarded, health.fail
        wiring = Wiring(client, health, metrics)
        self.quota_informer = QuotaInformer(self.quotas, wiring)
        self.pod_informer = Informer(self.pods, wiring)
        self.pending = PendingWrites(self.quotas, self.quota_informer, self._reconsider_pods)
        self.terms = TermsKeeper(self, health)
        groups, nodes = dict(self.groups.stores), Informer(self.nodes, wiring)
        plain = [self.budgets, self.profiles, self.flavors, self.policies, self.trees]
        plain += (groups.pop(POD_GROUPS), groups.pop(UPSTREAM_POD_GROUPS))
        essential: list[Informer[Any]] = [self.quota_informer, self.pod_informer, nodes]
        essential += (Informer(store, wiring) for store in plain)
        optional: list[Store[Any]] = [*self.owners, *groups.values(), *self.groups.topologies]
        optional += (self.groups.composites, *self.plain_owners.stores)
        self.owner_informers = owners = OwnerInformers(self, optional, wiring)
        self._related = RelatedInformers(self, self.pods, nodes, wiring, self._read_limits_again)
        self.autoscaler_informers = AutoscalerInformers(self.autoscalers, self._holder, wiring)
        everything = [*essential, *self._related.by_kind.values(), *owners.by_resource.values()]
        everything += self.autoscaler_informers.by_resource.values()
        self.informers = {each.resource: each for each in everything}
        self._essential = [each.watcher for each in essential]
        self._resetting_clock = False
        self._rebuilds = 0

    @property
    def current(self) -> bool:
        """Whether the engine holds the whole cluster, and hears of each change."""
        return self.terms.current and self._facts_are_in()

    def _facts_are_in(self) -> bool:
        trusted = not (self.health.broken or self._resetting_clock)
        others = self._related.current and self.owner_informers.current
        others = others and self.autoscaler_informers.current
        return trusted and others and all_current(self._essential)

    def count_objects(self) -> int | None:
        return sum(informer.count for informer in self.informers.values()) if self.current else None

    def count_rebuilds(self) -> int:
        return self._rebuilds

    def marked_owners(self) -> list[Owner]:
        """Those that have the mark of our suspension."""
        return [owner for store in self.owners for owner in store.marked.values()]

    def now(self) -> float:
        return clock.now()

    def pass_on(self, pods: list[Pod]) -> None:
        super().pass_on(pods)
        self.owner_informers.note_news()

    def note_pod(self) -> None:
        self.owner_informers.note_news()

    def want(self, kind: str) -> None:
        self._related.want(kind)

    def is_about_to_be_bound(self, pod: Pod) -> bool:
        return self.pending.claims(pod.namespace, pod.quota)

    def present(self, pod: Pod, stored: PodObject | None) -> Pod | None:
        return None

    async def catch_up(self) -> None:
        """List afresh, so that nothing stored before this call is missing after it."""
        for informer in self.informers.values():
            informer.catch_up()
        self.owner_informers.await_lists()
        await wait_until(lambda: self.current)

    async def recount(self, patience: float = _WATCH_PATIENCE_SECONDS) -> None:
        """Check the stores against fresh lists, and the books against a plain count."""
        for informer in self.informers.values():
            await self._audit(informer, patience)
        if self.current and (differences := await self._differences()):
            self._metrics.drift.inc(len(differences))
            self.fail(f"a recount differs: {'; '.join(differences[:10])}")

    def notice_definition(self, resource: Resource) -> None:
        if (informer := self.informers.get(resource)) and not informer.served:
            informer.watcher.relist()

    async def run(self, recount_interval: float) -> None:
        await run_together(
            *(informer.run for informer in self.informers.values()),
            self._related.run,
            partial(self.terms.run, self._facts_are_in),
            self.owner_informers.run,
            self._rebuild_when_broken,
            self._follow_clock,
            partial(self._recount_every, recount_interval),
        )

    def _new_pod_store(self) -> WatchedPods:
        return WatchedPods(self._holder, self.workloads, self, self._metrics)

    def _sight(self, resource: Resource, fresh: bool) -> Sight:
        informers = self.owner_informers.by_resource
        return Sight.WATCHED if resource is PODS else informers[resource].sight(fresh)

    def _related_changed(self, kind: str, change: Change) -> None:
        self._related.notice(kind, change)

    def _reconsider_pods(self) -> None:
        with self.guarded():
            if self.pods.reconsider():
                self.stir()

    async def _read_limits_again(self) -> None:
        for resource in (ELASTIC_QUOTAS, FLAVORS, QUOTA_POLICIES):
            self.informers[resource].read_all_again()
        with self.guarded():
            self.trees.read_again()
        self.terms.outdate()
        policy = self.reader.related.catalog.names.policy(self._policy_as_set)
        if policy != self.policy:
            await self._let_reservations_end()
            self._rebuild(policy)

    async def _rebuild_when_broken(self) -> None:
        pause, last = 0.0, -float("inf")
        while True:
            await self.health.rebuild_wanted.wait()
            # If the fault comes straight back, do not list the whole cluster over and over.
            recurring = time.monotonic() - last < 2 * _LONGEST_REBUILD_PAUSE
            pause = min(2 * pause + 1, _LONGEST_REBUILD_PAUSE) if recurring else 0
            await asyncio.sleep(pause)
            last = time.monotonic()
            self._metrics.rebuilds.inc()
            self._rebuild(self.policy)

    async def _follow_clock(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._reconsider_pods()
            with self.guarded():
                if self.quotas.follow_clock():
                    self.stir()
            if abs(step := clock.step()) > _CLOCK_TOLERANCE_SECONDS:
                log.warning("this machine's clock jumped by %+.0f s: rebuilding the books", step)
                self._resetting_clock = True
                await self._let_reservations_end()
                self._resetting_clock = False
                clock.reset()
                self._rebuild(self.policy)

    async def _let_reservations_end(self) -> None:
        """Only this engine knows of the pods that are admitted and not yet stored."""
        patience = self.policy.reservation_timeout
        await wait_until(lambda: not self.engine.assumed_pods, patience)

    def _rebuild(self, policy: Policy) -> None:
        self._rebuilds += 1
        self.health.set_broken(False)
        with self.guarded():
            self.restart(policy)
        self.terms.refresh()
        for informer in self.informers.values():
            informer.follow_restart()

    async def _recount_every(self, interval: float) -> None:
        while True:
            await asyncio.sleep(interval)
            try:
                await self.recount(min(interval, _WATCH_PATIENCE_SECONDS))
            except KubeError as error:
                log.warning("skipped a recount: %s", error)
            except Exception as error:
                self.fail(error)

    async def _differences(self) -> list[str]:
        found, pacer = [], Pacer()
        for difference in self.engine.recount_in_steps():
            if difference is None:
                await pacer.breathe()
            else:
                found.append(difference)
        return found

    async def _audit(self, informer: Informer[Any], patience: float) -> None:
        if (
            informer.current
            and informer.served
            and (missed := await informer.audit(patience))
            and informer.current
        ):
            log.warning("the watch missed changes to %d %s", len(missed), informer.resource)
            self._metrics.drift.inc(len(missed))
            informer.watcher.relist()
