"""Every watch that feeds the engine, and the repairs that keep the two in step."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from quotagate.engine.model.objects import DEFAULT_QUOTA, ROOT_QUOTA, SYSTEM_QUOTA
from quotagate.engine.model.policy import Policy
from quotagate.kube.client import Client
from quotagate.kube.errors import KubeError
from quotagate.kube.resources import POD_GROUPS, UPSTREAM_POD_GROUPS, Resource
from quotagate.kube.watcher import all_current
from quotagate.service import clock
from quotagate.service.informers.informer import Feed
from quotagate.service.informers.owners import Owners
from quotagate.service.informers.pending_writes import PendingWrites
from quotagate.service.informers.pods import PodFeed
from quotagate.service.informers.quotas import QuotaFeed
from quotagate.service.informers.related import RelatedFeeds
from quotagate.service.informers.terms import TermsKeeper
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import Pacer, run_together, wait_until
from quotagate.state.flavors import FlavorFeed
from quotagate.state.holder import Books
from quotagate.state.nodes import BudgetFeed, NodeFeed, PodGroupFeed
from quotagate.state.policies import PolicyFeed
from quotagate.state.pools import ProfileFeed
from quotagate.workloads.reader import WorkloadReader

log = logging.getLogger(__name__)

_LONGEST_REBUILD_PAUSE = 30
_WATCH_PATIENCE_SECONDS = 10
_CLOCK_TOLERANCE_SECONDS = 5


class ClusterView:
    def __init__(
        self, client: Client, policy: Policy, reader: WorkloadReader, metrics: Metrics
    ) -> None:
        self.books = books = Books(policy)
        self.reader = reader
        self._policy_as_set = policy
        self.quotas = QuotaFeed(client, books, reader)
        self.pending = PendingWrites(self.quotas)
        self.owners = Owners(client, books, reader)
        self.owners.on_group = self._set_group
        self.workloads = self.owners.workloads
        self.pods = PodFeed(client, books, self.owners, self.pending, metrics)
        self.groups = PodGroupFeed(client, POD_GROUPS, books, self._set_group)
        self.upstream_groups = PodGroupFeed(client, UPSTREAM_POD_GROUPS, books, self._set_group)
        self.profiles = ProfileFeed(client, books)
        self.flavors = FlavorFeed(client, books, reader)
        self.policies = PolicyFeed(client, books, reader)
        self.terms = TermsKeeper(books, self.quotas, self.policies)
        # Each is told the `namespace/name` of a PodGroup that was stored, changed or deleted.
        self.group_listeners: list[Callable[[str], None]] = []
        self._metrics = metrics
        self._resetting_clock = False
        nodes = NodeFeed(client, books, reader)
        self._related = RelatedFeeds(client, books, reader.related, self.pods, nodes)
        self._related.on_renamed = self._read_limits_again
        budgets = BudgetFeed(client, books)
        essential: list[Feed[Any]] = [self.quotas, self.pods, nodes, budgets, self.profiles]
        essential += (self.groups, self.upstream_groups, self.flavors, self.policies)
        self._essential = [feed.watcher for feed in essential]
        self.feeds = [*essential, *self._related.feeds.values(), *self.owners.feeds]
        for feed in self.feeds:
            self._measure(feed)

    def _measure(self, feed: Feed[Any]) -> None:
        name = str(feed.resource)
        feed.observe = self._metrics.process_seconds.labels(f"On{feed.resource.kind}Event").observe
        self._metrics.watch_current.labels(name).set_function(lambda: feed.current)
        self._metrics.malformed.labels(name).set_function(lambda: len(feed.malformed))

    @property
    def current(self) -> bool:
        """Whether the engine holds the whole cluster, and hears of each change."""
        return self.terms.current and self._facts_are_in()

    def _facts_are_in(self) -> bool:
        trusted = not (self.books.broken or self._resetting_clock)
        others = self._related.current and self.owners.current
        return trusted and others and all_current(self._essential)

    def count_objects(self) -> int | None:
        return sum(feed.count for feed in self.feeds) if self.current else None

    def quota_names(self) -> set[str]:
        return {DEFAULT_QUOTA, SYSTEM_QUOTA, *self.books.engine.quotas} - {ROOT_QUOTA}

    async def catch_up(self) -> None:
        """List afresh, so that nothing stored before this call is missing after it."""
        for feed in self.feeds:
            feed.catch_up()
        await wait_until(lambda: self.current)

    async def recount(self, patience: float = _WATCH_PATIENCE_SECONDS) -> None:
        """Check the view against fresh lists, and the books against a plain count."""
        for feed in self.feeds:
            await self._audit(feed, patience)
        if self.current and (differences := await self._differences()):
            self._metrics.drift.inc(len(differences))
            self.books.fail(f"a recount differs: {'; '.join(differences[:10])}")

    def notice_definition(self, resource: Resource) -> None:
        for feed in self.feeds:
            if feed.resource is resource and not feed.served:
                feed.watcher.relist()

    async def run(self, recount_interval: float) -> None:
        await run_together(
            *(feed.run for feed in self.feeds),
            self._related.run,
            partial(self.terms.run, self._facts_are_in),
            self.owners.run,
            self._rebuild_when_broken,
            self._follow_clock_steps,
            partial(self._recount_every, recount_interval),
        )

    async def _read_limits_again(self) -> None:
        for feed in (self.quotas, self.flavors, self.policies):
            feed.read_all_again()
        self.terms.outdate()
        policy = self.reader.related.catalog.names.policy(self._policy_as_set)
        if policy != self.books.policy:
            await self._let_reservations_end()
            self.books.policy = policy
            self._rebuild()

    def _set_group(self, key: str) -> None:
        stored = self.groups.groups.get(key) or self.upstream_groups.groups.get(key)
        if spec := stored.spec if stored else self.owners.group(key):
            self.books.engine.set_pod_group(key, self.workloads.amended(key, spec))
        else:
            self.books.engine.remove_pod_group(key)
        for listener in self.group_listeners:
            listener(key)

    async def _rebuild_when_broken(self) -> None:
        pause, last = 0.0, -float("inf")
        while True:
            await self.books.rebuild_wanted.wait()
            # If the fault comes straight back, do not list the whole cluster over and over.
            recurring = time.monotonic() - last < 2 * _LONGEST_REBUILD_PAUSE
            pause = min(2 * pause + 1, _LONGEST_REBUILD_PAUSE) if recurring else 0
            await asyncio.sleep(pause)
            last = time.monotonic()
            self._metrics.rebuilds.inc()
            self._rebuild()

    async def _follow_clock_steps(self) -> None:
        while True:
            await asyncio.sleep(1)
            if abs(step := clock.step()) > _CLOCK_TOLERANCE_SECONDS:
                log.warning("this machine's clock jumped by %+.0f s: rebuilding the books", step)
                self._resetting_clock = True
                await self._let_reservations_end()
                self._resetting_clock = False
                clock.reset()
                self._rebuild()

    async def _let_reservations_end(self) -> None:
        """Only this engine knows of the pods that are admitted and not yet stored."""
        patience = self.books.policy.reservation_timeout
        await wait_until(lambda: not self.books.engine.assumed_pods, patience)

    def _rebuild(self) -> None:
        self.books.start_afresh()
        self.terms.refresh()
        for feed in self.feeds:
            with self.books.guarded():
                feed.refill()

    async def _recount_every(self, interval: float) -> None:
        while True:
            await asyncio.sleep(interval)
            try:
                await self.recount(min(interval, _WATCH_PATIENCE_SECONDS))
            except KubeError as error:
                log.warning("skipped a recount: %s", error)
            except Exception as error:
                self.books.fail(error)

    async def _differences(self) -> list[str]:
        found, pacer = [], Pacer()
        for difference in self.books.engine.recount_in_steps():
            if difference is None:
                await pacer.breathe()
            else:
                found.append(difference)
        return found

    async def _audit(self, feed: Feed[Any], patience: float) -> None:
        if feed.current and feed.served and (missed := await feed.audit(patience)) and feed.current:
            log.warning("the watch missed changes to %d %s", len(missed), feed.resource)
            self._metrics.drift.inc(len(missed))
            feed.watcher.relist()
