"""All that the engine knows, and the one place where a change to a pod is followed through."""

import math
from collections.abc import Hashable, Iterable

from quotagate.engine.cache.cards import SplitCards
from quotagate.engine.cache.charges import set_amounts
from quotagate.engine.cache.claims import Claims, sharing
from quotagate.engine.cache.credit_books import CreditBooks
from quotagate.engine.cache.deployments import Deployments
from quotagate.engine.cache.disruption import DisruptionBudgets
from quotagate.engine.cache.domains import DomainMates
from quotagate.engine.cache.flavors import Flavors
from quotagate.engine.cache.fullness import PackedResources
from quotagate.engine.cache.gangs import Gangs
from quotagate.engine.cache.ledger import Ledger
from quotagate.engine.cache.membership import Memberships
from quotagate.engine.cache.moves import Moves
from quotagate.engine.cache.node_groups import NodeGroups
from quotagate.engine.cache.nodes import Nodes, NodeSet
from quotagate.engine.cache.outages import Outages
from quotagate.engine.cache.parts import priced, with_cards_for
from quotagate.engine.cache.peers import PeerIndex
from quotagate.engine.cache.pods import (
    ADMITTED,
    UNPLACED,
    PodRecord,
    Start,
    State,
)
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.reservations import Nomination, Reservations
from quotagate.engine.cache.timeline import Timeline
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cache.times import EVICTION_TIMEOUT, NOTICE, PodTimes
from quotagate.engine.cache.tree import Tree
from quotagate.engine.cache.window_nodes import WindowNodes
from quotagate.engine.cache.wins import Wins
from quotagate.engine.model.autoscaling import NodeGroup
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import (
    DisruptionBudget,
    Flavor,
    Node,
    Pod,
    QuotaSpec,
    Stage,
    namespaces_of,
)
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.terms import NO_TERMS, Terms


class Changes:
    """What has happened since the queue last looked. Tree, nodes and gangs note their own."""

    def __init__(self) -> None:
        # Pods that wait or did, and pods whose time to run may have changed.
        self.pods: dict[PodRecord, None] = {}
        # Quotas whose accounts or terms were replaced, with their subtrees.
        self.quotas: dict[Quota, None] = {}
        # Whatever else a workload may sleep on.
        self.signals: dict[Hashable, None] = {}
        # Nodes or flavors came, went or changed, so every set of nodes is out of date.
        self.layout = False
        # Pods that have become idle, or are no longer.
        self.idle: set[PodRecord] = set()


class Cache:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.now = -math.inf
        self.tree = Tree(policy)
        self.nodes = Nodes()
        self._packed = PackedResources(policy.pack)
        self.nodes.pack_by(self._packed.names)
        self.groups = NodeGroups(policy)
        self.flavors = Flavors(self.nodes, self.groups, policy)
        self.outages = Outages(policy, self.nodes, self.groups)
        self._memberships = Memberships(policy, self.tree)
        self.ledger = Ledger(self.tree, self.nodes, self._memberships)
        self.peers = PeerIndex(self.ledger, self.signal)
        self.claims = Claims()
        self.cards = SplitCards()
        self.gangs = Gangs()
        self.domain_mates = DomainMates(self.signal)
        self.deployments = Deployments(self.signal)
        self.moves = Moves()
        self.times = PodTimes(policy, self.tree, self.gangs)
        self.budgets = DisruptionBudgets()
        self.reservations = Reservations()
        self.window_nodes = WindowNodes(self.reservations, self.nodes)
        self.credits = CreditBooks(self.reservations, self.tree, self.nodes, self.signal)
        self.wins = Wins()
        self.changes = Changes()
        # Goes up with every change of any kind.
        self.version = 0
        # When each pod's state next changes by itself.
        self.timers: Timers[PodRecord] = Timers()
        # Pods admitted in the webhook that the watch has yet to show.
        self.assumed: dict[PodRecord, None] = {}
        # Those that are released and have no node, and the same with those that are gated.
        self.unplaced: dict[PodRecord, None] = {}
        self._without_a_node: dict[PodRecord, None] = {}
        # Running pods that have left their devices unused for longer than their policy allows.
        self.idle: dict[PodRecord, None] = {}
        # Terminating pods by when they will be gone, and running ones by when their limit ends.
        self.leaving: Timeline[PodRecord] = Timeline()
        self.limited: Timeline[PodRecord] = Timeline()
        # The uids of pods that became planned victims, or ceased to be, until somebody takes them.
        self.noticed: set[str] = set()

    def change_quota(self, name: str, spec: QuotaSpec | None) -> None:
        old = self.tree.specs.get(name)
        if spec == old:
            return
        self.credits.take_all_back()
        rebuilt = self.tree.change(name, spec)
        self._memberships.change(name, old, spec)
        self._packed.count(old, -1)
        self._packed.count(spec, 1)
        self.nodes.pack_by(self._packed.names)
        names = [quota.name for quota in rebuilt]
        for record in self.ledger.reassign(names, namespaces_of(old) | namespaces_of(spec)):
            self.refresh(record)
        mins = (each.min if each else () for each in (old, spec))
        is_pool = any(each and each.pool_capacity is not None for each in (old, spec))
        bounds_growth = self.groups.count(old, -1) | self.groups.count(spec, 1)
        if self.flavors.change_guarantees(*mins) or is_pool or bounds_growth:
            self._note_layout(())
        self._note_quotas(rebuilt, rebook=bool(self.tree.terms))
        for quota in rebuilt:
            self.wins.demand_changed(quota)

    def change_terms(self, name: str, terms: Terms) -> None:
        old = self.tree.terms.get(name, NO_TERMS)
        if terms == old:
            return
        self.tree.set_terms(name, terms)
        self.version += 1
        if terms._replace(allowance=old.allowance) == old:
            # It changes every minute. Whoever waits for it sleeps on its quota.
            return
        self.wins.demand_changed(None)
        if self.flavors.change_guarantees(
            {*old.min, *old.window_flavors}, {*terms.min, *terms.window_flavors}
        ):
            self._note_layout(())
        # A new weight needs no more: whoever waits for a share sleeps on its size.
        if (quota := self.tree.quotas.get(name)) and terms._replace(weight=old.weight) != old:
            fields = ("members_by", "max_run_time", "drain")
            rebook = any(getattr(terms, field) != getattr(old, field) for field in fields)
            self._note_quotas(quota.subtree(), rebook=rebook)
            self.wins.demand_changed(quota)

    def change_node(self, name: str, node: Node | None) -> None:
        info = self.nodes.by_name.get(name)
        old = info.node if info else None
        if node == old:
            return
        self.flavors.count(old, -1)
        self.nodes.change(name, node)
        self.flavors.count(node, 1)
        self.outages.change(name, old, node, self.now)
        self._reprice(
            name, had_slices=bool(old and old.sharing and old.sharing.reprices_whole_cards)
        )
        self._note_layout(info.pods if info else ())

    def change_node_groups(self, groups: tuple[NodeGroup, ...], *, takes_requests: bool) -> None:
        if (groups, takes_requests) != (self.groups.all, self.groups.takes_requests):
            self.groups.set(groups)
            self.groups.takes_requests = takes_requests
            self._note_layout(())

    def minds_others(self, pod: Pod) -> bool:
        """Whether other pods can keep it off a node that has room."""
        return self.peers.concerns(pod) or bool(self.cards.gpus and self.cards.concerns(pod))

    def follow_outages(self) -> None:
        if self.outages.follow_clock(self.now):
            self._note_layout(())

    def change_flavor(self, name: str, flavor: Flavor | None) -> None:
        if flavor == self.flavors.by_name.get(name):
            return
        self.credits.take_all_back()
        self.flavors.change(name, flavor)
        resources = {each.key: each.resource for each in self.flavors.by_name.values()}
        self._note_quotas(self.tree.set_flavors(resources), rebook=False)
        for record in self.ledger.records.values():
            known = map(self.flavors.by_name.get, (each.name for each in record.flavors))
            record.flavors = tuple(filter(None, known))
        self._note_layout(self.ledger.records.values())

    def change_budget(self, namespace: str, name: str, budget: DisruptionBudget | None) -> None:
        self.budgets.change(namespace, name, budget)
        self.signal((namespace, name))

    def signal(self, subject: Hashable) -> None:
        self.changes.signals[subject] = None
        self.version += 1

    def add_placeholder(
        self, pod: Pod, quota: Quota | None = None, *, replaces: PodRecord | None = None
    ) -> PodRecord:
        is_priced = replaces is not None or quota is not None
        record = self.ledger.new_record(pod if is_priced else priced(pod, self.nodes))
        record.replaces = replaces
        if quota is not None:
            # A parent takes no pods, and yet room can be called in for it.
            record.membership = record.membership._replace(refusal=None)
        record.placeholder = True
        self.ledger.add(record)
        self.refresh(record)
        return record

    def remove(self, record: PodRecord) -> None:
        self.changes.pods[record] = None
        self.version += 1
        self.ledger.remove(record)
        self.peers.sync(record, gone=True)
        self.cards.file(record, gone=True)
        if self.claims:
            for other in self._share_claims(record, gone=True):
                self.refresh(other)
        record.quota.note_change(record)
        if record not in self.assumed:
            self.gangs.file(record, gone=True)
        record.state = State.FINISHED
        self.assumed.pop(record, None)
        self.idle.pop(record, None)
        self._index(record)

    def change_idle(self, uids: Iterable[str]) -> None:
        idle = dict.fromkeys(filter(None, map(self.ledger.records.get, sorted(uids))))
        if changed := idle.keys() ^ self.idle.keys():
            self.idle = idle
            self.changes.idle |= changed
            self.version += 1

    def refresh(self, record: PodRecord) -> None:
        """Follow through a change to the record, or the passing of one of its deadlines."""
        if not self.ledger.has(record):
            return
        before = record.state
        if record.start or record.promised or record.evicted_at is not None or record.gone_by:
            self._apply_deadlines(record)
        record.state = state = record.state_at(self.now, self.policy)
        if state is State.OVERDUE and before is not state:
            record.start = Start(record.start.release if record.start else None, None)
            self.reservations.let_go(record)
        sharers = self._share_claims(record) if record.pod.shared_claims or self.claims else ()
        set_amounts(record, self.flavors, self.nodes, self.allowed_nodes)
        self.ledger.book(record)
        self.peers.sync(record)
        if record.pod.uses or record.pod.parts or record.occupied or self.cards.gpus:
            self.cards.file(record)
        self._index(record)
        self.version += 1
        if state in ADMITTED:
            record.quota.note_change(record)
        is_routine = state is State.BOUND and before in (state, State.UNMANAGED)
        if not is_routine or record.is_leaving or self.tree.terms or record.pod.max_run_time:
            self.changes.pods[record] = None
        if record.pod.gang and record not in self.assumed:
            self.gangs.file(record)
        for other in sharers:
            self.refresh(other)

    def take_back_release(self, record: PodRecord) -> None:
        """Refunds a pod that was admitted, if its gate is still on."""
        if record.pod.stage is Stage.GATED:
            record.admitted_at = record.start = record.evicted_at = None
        self.refresh(record)

    def count_in_flavors(self, record: PodRecord, flavors: tuple[Flavor, ...]) -> None:
        """With none, it counts in the first that it accepts, which may be no change."""
        before, record.flavors = record.flavors, flavors
        set_amounts(record, self.flavors, self.nodes, self.allowed_nodes)
        if record.flavors != before:
            self.refresh(record)

    def nominate(self, nomination: Nomination, expires: float | None) -> None:
        self.reservations.add(nomination, expires)
        for record in nomination.workload:
            record.nomination = nomination
            self.refresh(record)
        if nomination.joined:
            nomination.joined.joiners[nomination] = None
        elif nomination.is_planned:
            self._mark_victims(nomination, nomination)
        self.credits.open(nomination)

    def end_nomination(self, nomination: Nomination) -> None:
        """Those that have joined it must be ended first."""
        self.reservations.remove(nomination)
        self.signal(self.leaving)
        for record in nomination.workload:
            record.nomination = None
            self.refresh(record)
        if nomination.joined:
            del nomination.joined.joiners[nomination]
        elif nomination.is_planned:
            self._mark_victims(nomination, None)
        self.credits.close(nomination)
        while nomination.destinations:
            self.remove(nomination.destinations.popitem()[1])

    def postpone(self, plan: Nomination, due: float, waits_for: Reason) -> None:
        for each in (plan, *plan.joiners):
            each.due, each.waits_for = due, waits_for
        self.reservations.timers.set(plan, due)
        self.noticed.update(victim.pod.uid for victim in plan.victims)

    def refund_budget(self, record: PodRecord) -> None:
        for key in self.budgets.refund(record):
            self.signal(key)

    def allowed_nodes(self, record: PodRecord) -> NodeSet:
        """Where the pod may run: by its own constraints, its pool, and what its release wrote."""
        pod = record.pod
        # A node may need its DaemonSets' pods in order to become ready.
        nodes = (self.nodes.matching if pod.daemon else self.nodes.allowed)(pod.placement)
        if pod.node and record.admitted_at is None:
            # It is being created with its node's name, and the scheduler has no say.
            nodes = self.nodes.named([pod.node])
        elif pod.parts:
            nodes &= with_cards_for(pod, self.nodes)
        pool = self.tree.pool_of(record.quota)
        if pool and pool.pool_nodes is not None and not pod.is_agent:
            nodes &= self.nodes.selected(pool.pool_nodes)
        if record.start and (release := record.start.release):
            nodes &= self.nodes.selected(release.require) & ~self.nodes.named(release.avoid)
        if self.window_nodes:
            nodes &= ~self.window_nodes.closed_to(record)
        return nodes

    def _reprice(self, node: str, *, had_slices: bool) -> None:
        """The pods on a node that has changed, and those that could land there."""
        info = self.nodes.by_name.get(node)
        on_it = info.pods if info and info.node else ()
        is_any = self.nodes.repriced or had_slices
        to_land = self._without_a_node if is_any else self.cards.with_parts
        for record in [*on_it, *to_land]:
            is_a_pod = not (record.is_for_a_move or record.calls_in_loans)
            if is_a_pod and (pod := priced(record.pod, self.nodes)) != record.pod:
                self.ledger.replace_pod(record, pod)
                self.refresh(record)
                self.changes.pods[record] = None

    def _note_quotas(self, quotas: list[Quota], *, rebook: bool) -> None:
        self.version += 1
        for quota in quotas:
            self.changes.quotas[quota] = None
            quota.note_change(None)
            self.tree.touch(quota)
            if rebook:
                for record in list(self.ledger.of_quota(quota.name)):
                    self.refresh(record)
                    self.changes.pods[record] = None

    def _note_layout(self, recharged: Iterable[PodRecord]) -> None:
        self.tree.pool_totals = {
            name: {
                resource: self.nodes.capacity_of(self.nodes.selected(pool.pool_nodes), resource)
                for resource in pool.pool_grows_to
            }
            for name, pool in self.tree.pools.items()
            if pool.pool_nodes is not None
        }
        self.outages.set_capacity(self.tree, self.flavors)
        self.changes.layout = True
        self.version += 1
        self.wins.demand_changed(None)
        for record in list(recharged):
            if record.flavors or self.flavors.by_name or record.amounts is not record.pod.charge:
                self.refresh(record)

    def _mark_victims(self, nomination: Nomination, mark: Nomination | None) -> None:
        for victim in nomination.victims:
            victim.mark_as_victim(mark, nomination.due, self.now)
            self.noticed.add(victim.pod.uid)
            if mark and not (mark.budgets or mark.moves):
                self.budgets.spend(victim)
            elif victim.evicted_at is None:
                self.refund_budget(victim)
            self.refresh(victim)

    def _share_claims(self, record: PodRecord, *, gone: bool = False) -> list[PodRecord]:
        """Returns the other pods whose charge changes with this one's."""
        before = record.borne
        others = self.claims.file(record, gone=gone)
        for claim in (*before, *record.borne):
            self.signal(sharing(record, claim))
        return others

    def _apply_deadlines(self, record: PodRecord) -> None:
        pod, now, start = record.pod, self.now, record.start
        if record.promised and record.promised[1] <= now and record not in self.assumed:
            record.promised = None
        evicted_at = record.evicted_at
        if evicted_at is not None and not pod.grace_ends and evicted_at + EVICTION_TIMEOUT <= now:
            record.evicted_at, record.was_evicted = None, True
        if record.evicted_at is None:
            record.gone_by = None
        if start is not None and pod.node is not None:
            record.start = None
        elif start and pod.stage is Stage.UNSCHEDULABLE and record not in self.reservations.ready:
            record.start = start._replace(assumed_node=None)

    def _index(self, record: PodRecord) -> None:
        """Put the record where it is looked for, and set its timer."""
        if record.state in UNPLACED:
            self.unplaced[record] = None
        else:
            self.unplaced.pop(record, None)
        if record.pod.node is None and record.state is not State.FINISHED:
            self._without_a_node[record] = None
        else:
            self._without_a_node.pop(record, None)
        is_terminating = record.state in ADMITTED and record.is_terminating
        gone_at = self.times.gone_at(record, self.now) if is_terminating else None
        expected = self.leaving.entries.get(record)
        if expected and (gone_at is None or gone_at < expected[0]):
            self.changes.signals[self.leaving] = None
        self.leaving.set(record, record.number, gone_at)
        if record.pod.topologies or self.domain_mates:
            self.domain_mates.file(record)
        if (node := record.pod.node) in self.outages.out and self.outages.follow_pods(node or ""):
            self.outages.set_capacity(self.tree, self.flavors)
        self._index_limit(record)
        self._index_reservation(record)
        # Only its timer takes an assumed pod off the books.
        has_run_out = record in self.assumed and record.promised and record.promised[1] <= self.now
        next_change = self.now if has_run_out else self.times.next_change(record, self.now)
        self.moves.follow(record)
        if record.pod.deployment or self.deployments.knows(record):
            self.deployments.file(record, self.now)
            times = (next_change, self.deployments.next_change(record, self.now))
            next_change = min((time for time in times if time is not None), default=None)
        self.timers.set(record, next_change)

    def _index_limit(self, record: PodRecord) -> None:
        ends_at, may_have_one = None, record.pod.max_run_time or self.tree.terms
        is_running = record.state is State.BOUND and not record.is_terminating
        if may_have_one and is_running and record.is_managed:
            ends_at = self.times.limit_ends_at(record)
        if ends_at is not None and ends_at <= self.now + NOTICE:
            self.noticed.add(record.pod.uid)
        self.limited.set(record, record.number, ends_at)

    def _index_reservation(self, record: PodRecord) -> None:
        table, nomination, slot = self.reservations, record.nomination, record.slot
        if record.victim_of:
            table.to_rebook[record.victim_of] = None
        if nomination and nomination.credit:
            table.to_rebook[nomination.plan] = None
        is_on_its_way = State.GATED < record.state < State.BOUND and not record.is_terminating
        if table.ready and not is_on_its_way:
            if record in table.placeholders:
                # Others no longer have to leave it room that does not rest on slow pods.
                self.changes.signals[self.leaving] = None
            table.let_go(record)
        is_reserved = is_on_its_way and (nomination or record in table.ready)
        if table.keep_node(record, slot.node if slot and is_reserved else None):
            self.changes.signals[table] = None
