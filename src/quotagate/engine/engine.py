"""The engine's one door: facts go in, decisions and figures come out."""

import math
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.gangs import Phase
from quotagate.engine.cache.parts import priced
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cycle.cycle import Cycle
from quotagate.engine.model.amounts import NOTHING, Amount, Amounts
from quotagate.engine.model.autoscaling import Answer, NodeGroup, NodeRequest
from quotagate.engine.model.decisions import (
    Action,
    Division,
    Figures,
    GangFigures,
    Limit,
    Membership,
    Notice,
    Reason,
    Release,
    ReservedPod,
    ReservedRoom,
    Wait,
)
from quotagate.engine.model.objects import (
    ROOT_QUOTA,
    DisruptionBudget,
    Flavor,
    GangSpec,
    Node,
    OwnerNotes,
    Pod,
    QuotaSpec,
    Stage,
)
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.terms import NO_TERMS, Terms
from quotagate.engine.queue.pending import Queue
from quotagate.engine.report.figures import (
    Reshared,
    divisions_of,
    figures_of,
    runtimes_of,
    squeezed_mins,
)
from quotagate.engine.report.listing import groups_of, workloads_of
from quotagate.engine.report.reasons import why
from quotagate.engine.report.recount import differences
from quotagate.engine.report.reservations import reserved_pod, row_of

# How long a pod is left alone after the API server refused its release or eviction.
_BACKOFF = 30


class Changed(NamedTuple):
    """What may have changed: quotas' figures, their pods' reasons, gangs, and pods' notices."""

    quotas: set[str]
    queues: set[str]
    gangs: set[str]
    notices: set[str]


class Engine:
    """Facts may come in any order and any number of times. `now` is seconds since the epoch."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._cache = Cache(policy)
        self._queue = Queue(self._cache)
        self._cycle = Cycle(self._cache, self._queue)
        self._reshared = Reshared()

    # Facts

    def set_quota(self, spec: QuotaSpec) -> None:
        if spec.name != ROOT_QUOTA:
            self._told().change_quota(spec.name, spec)

    def remove_quota(self, name: str) -> None:
        self._told().change_quota(name, None)

    def set_terms(self, quota: str, terms: Terms) -> None:
        self._told().change_terms(quota, terms)

    def take_in(self) -> None:
        """Follow up the facts so far. Among very many, it keeps the next call from taking long."""
        self._cycle.observer.observe()

    def set_flavor(self, flavor: Flavor) -> None:
        self._told().change_flavor(flavor.name, flavor)

    def remove_flavor(self, name: str) -> None:
        self._told().change_flavor(name, None)

    def set_node(self, node: Node, now: float = -math.inf) -> None:
        self._at(now)
        self._told().change_node(node.name, node)

    def remove_node(self, name: str) -> None:
        self._told().change_node(name, None)

    def set_node_groups(self, groups: Sequence[NodeGroup], *, takes_requests: bool = False) -> None:
        """All that autoscalers may add. `takes_requests`: somebody acts on `node_requests`."""
        self._told().change_node_groups(tuple(groups), takes_requests=takes_requests)

    def answer_node_request(self, gang: str, answer: Answer, cause: str, now: float) -> None:
        if self._at(now).observer.node_requests.answer(gang, answer, cause):
            self._told()

    def set_pod(self, pod: Pod, now: float) -> None:
        pod = priced(pod, self._told().nodes)
        self._at(now).intake.see(pod)

    def remove_pod(self, uid: str, now: float) -> None:
        self._told()
        self._at(now).intake.remove(uid)

    def set_pod_group(self, key: str, spec: GangSpec) -> None:
        self._told().gangs.set_pod_group(key, spec)

    def remove_pod_group(self, key: str) -> None:
        self._told().gangs.set_pod_group(key, None)

    def set_restartable(self, owner: str, groups: int) -> None:
        """How many of its groups the owner makes again if they fail: none once it has ended."""
        self._cycle.observer.lineups.restarts.set_restartable(owner, groups)

    def set_owner_notes(self, owner: str, notes: OwnerNotes) -> None:
        """`owner` is as `Pod.owner_key` gives it."""
        if self._cache.moves.set_notes(owner, notes):
            self._told().signal(self._cache.moves)

    def set_idle(self, uids: Iterable[str]) -> None:
        """All the pods that may be stopped for any workload which that lets start."""
        self._told().change_idle(uids)

    def set_disruption_budget(self, budget: DisruptionBudget) -> None:
        self._told().change_budget(budget.namespace, budget.name, budget)

    def remove_disruption_budget(self, namespace: str, name: str) -> None:
        self._told().change_budget(namespace, name, None)

    def release_refused(self, uid: str, message: str, now: float) -> None:
        """The gate stays on for certain: refund the pod, and try again later."""
        self._at(now)
        record = self._record(uid)
        if record is not None and record.pod.stage is Stage.GATED:
            text, due = f"the API server refused its release: {message}", now + _BACKOFF
            wait = Wait(Reason.RELEASE_REFUSED, text, due=due, advice="that is tried again")
            self._queue.backoff.set(record, wait)
            self._cache.take_back_release(record)

    def eviction_refused(self, uid: str, message: str, now: float) -> None:
        """Spare the pod for a while, and plan again without it."""
        self._at(now)
        self._told()
        if record := self._record(uid):
            wait = Wait(Reason.EVICTION_REFUSED, message, due=now + _BACKOFF)
            self._queue.backoff.set(record, wait)
            record.evicted_at = None
            self._cache.refund_budget(record)
            self._cache.refresh(record)
            self._queue.doubt_start_times(record.quota)

    # Decisions

    def decide(self, now: float) -> Iterator[Action | None]:
        """Run it to its end, one at a time. Facts may be fed between any two of its items.

        None is only such a chance. Call it again whenever `next_decision` has come.
        """
        return self._at(now).run()

    def try_admissions(self, now: float) -> None:
        """For a reader's own engine: admit what fits, so that `why` counts those that are ahead.

        It looks for no victims, and evicts nobody.
        """
        self._at(now).admit_only()

    @property
    def next_decision(self) -> float | None:
        """When `decide` next has work: minus infinity if now, None if only a fact can bring it."""
        return -math.inf if self._cycle.has_work else self._cycle.next_deadline

    def stand_down(self) -> None:
        """Forget what only the one who decides knows: holds, plans and unconfirmed releases."""
        self._cycle.stand_down()

    def reserve(self, pod: Pod, now: float) -> Release | None:
        """Admit a pod at its creation, if it can start at once and passes nobody.

        Its `uid` is a fresh ticket. A pod that shows that ticket takes the reservation over.
        """
        cycle = self._at(now)
        return cycle.intake.reserve(self.priced(pod)) if cycle.is_idle() else None

    @property
    def assumed_pods(self) -> int:
        """Those that were admitted at their creation, and that the watch has yet to show."""
        return len(self._cache.assumed)

    @property
    def repeated_plans(self) -> int:
        """Plans that were dropped and came up again with no new fact. There should be none."""
        return self._cycle.plan_search.repeats

    def resize(self, pod: Pod, now: float, *, dry_run: bool = False) -> Limit | None:
        """The limit that forbids the pod's new size. If there is none, the growth is booked."""
        self._cache.tree.settle()
        return self._at(now).intake.resize(self.priced(pod), dry_run=dry_run)

    # Readings

    @property
    def quotas(self) -> Mapping[str, QuotaSpec]:
        return self._cache.tree.specs

    @property
    def flavors(self) -> Mapping[str, Flavor]:
        return self._cache.flavors.by_name

    @property
    def nodes(self) -> list[Node]:
        return [info.node for info in self._cache.nodes.by_name.values() if info.node]

    @property
    def node_groups(self) -> Sequence[NodeGroup]:
        return self._cache.groups.all

    def node_requests(self) -> list[NodeRequest]:
        return list(self._cycle.observer.node_requests)

    def held_nodes(self) -> set[str]:
        """Those on which room is kept for work that has yet to start."""
        return self._cache.reservations.held_nodes()

    def growth(self) -> Amounts:
        """What node groups add to the capacity, of each resource and flavor."""
        groups, flavors = self._cache.groups, self._cache.flavors
        undeclared = (f for f in flavors.by_name.values() if f.capacity is None and groups.all)
        by_flavor = {flavor.key: flavors.headroom(flavor) for flavor in undeclared}
        return groups.undeclared(groups.all, flavors.by_name.values()) | by_flavor

    @property
    def packed(self) -> tuple[str, ...]:
        """The resources by which pods are steered to the fullest node."""
        return self._cache.nodes.fullness.packed

    def node(self, name: str) -> Node | None:
        info = self._cache.nodes.by_name.get(name)
        return info.node if info else None

    def priced(self, pod: Pod) -> Pod:
        """With its parts of cards in its requests and its charge, as `pod` gives it."""
        return priced(pod, self._cache.nodes)

    def terms(self, quota: str) -> Terms:
        return self._cache.tree.terms.get(quota, NO_TERMS)

    def children(self, name: str | None) -> list[str]:
        tree = self._cache.tree
        parents = tree.roots.values() if name is None else [tree.quotas[name]]
        return sorted(child.name for parent in parents for child in parent.children)

    def figures(self, name: str) -> Figures:
        return figures_of(self._cache.tree.quotas[name], waiting=len(self._waiting_in(name)))

    def runtime(self, name: str) -> Amounts:
        """The one figure, where all of them would cost too much."""
        return runtimes_of(self._cache.tree.quotas[name])

    def used(self, name: str) -> Amounts:
        """Likewise."""
        return {r: account.used for r, account in self._cache.tree.quotas[name].accounts.items()}

    def own_used(self, name: str) -> Amounts:
        """What the quota's own pods use, of every resource, with no share worked out."""
        return dict(self._cache.tree.quotas[name].own["used"])

    def pods_to_come(self) -> list[ReservedPod]:
        """Stand-ins for the pods that a job has yet to create, and whose room is held."""
        ready = self._cache.reservations.ready
        to_come = (r for r in self._cache.reservations.placeholders if not r.is_for_a_move)
        return [reserved_pod(record, ready[record].nodes[record]) for record in to_come]

    def expected_pods(self) -> list[ReservedPod]:
        """Stand-ins for such pods whose room is not held yet. They count in `request`."""
        gangs = self._cache.gangs.by_key.values()
        return [reserved_pod(record, None) for g in gangs for record in g.each(Phase.EXPECTED)]

    def divisions(self, name: str, resource: str) -> list[Division]:
        """How the quota's runtime comes about, from the top level down."""
        return divisions_of(self._cache.tree.quotas[name], resource)

    def capacity(self, tree: str = "") -> Amounts:
        return self._cache.tree.capacity(tree)

    @property
    def nodes_out(self) -> Collection[str]:
        """Those that have been cordoned or not ready for longer than the grace."""
        return self._cache.outages.out.keys()

    def squeezed(self) -> dict[str, tuple[Amount, Amount]]:
        """Where pods outside every quota shrink mins: their sum, and what is left for them."""
        return squeezed_mins(self._cache.tree)

    def membership(self, namespace: str, label: str | None) -> Membership:
        return self._cache.ledger.membership(namespace, label)

    def pod(self, uid: str) -> Pod | None:
        record = self._record(uid)
        return record.pod if record else None

    def pods(self, quota: str | None = None) -> Iterator[Pod]:
        cache = self._cache
        records = cache.ledger.records.values() if quota is None else cache.ledger.of_quota(quota)
        return (r.pod for r in records if not (r.placeholder or r in cache.assumed))

    def charges(self, quota: str) -> list[tuple[Pod, Amounts]]:
        """Each pod's part of `own_used`, with its flavors and claims, even before it is stored."""
        records = (r for r in self._cache.ledger.of_quota(quota) if not r.placeholder)
        return [(r.pod, r.amounts if r.is_admitted else NOTHING) for r in records]

    def has_pods(self, quota: str) -> bool:
        return any(not record.placeholder for record in self._cache.ledger.of_quota(quota))

    def quota_of(self, uid: str) -> str:
        return self._cache.ledger.records[uid].quota.name

    def flavors_of(self, uid: str) -> tuple[str, ...]:
        """Those that the pod is charged to, or counted in while it waits."""
        return tuple(flavor.name for flavor in self._cache.ledger.records[uid].flavors)

    def is_admitted(self, uid: str) -> bool:
        record = self._record(uid)
        return record is not None and record.is_admitted

    def is_evicted(self, uid: str) -> bool:
        """Its eviction has been decided, and was neither refused nor lost."""
        record = self._record(uid)
        return record is not None and record.evicted_at is not None

    def why(self, uid: str, now: float) -> Wait | None:
        self._cycle.observer.observe()
        record = self._record(uid)
        return why(self._queue, record) if record else None

    def notice(self, uid: str) -> Notice | None:
        """The pod's eviction, if one is planned."""
        cycle, record = self._cycle, self._record(uid)
        return (cycle.preemptor.notice(record) or cycle.enforcer.notice(record)) if record else None

    def waiting_groups(self, quota: str) -> list[Sequence[str]]:
        """The quota's waiting pods, in groups that share one reason and message."""
        groups = groups_of(self._queue, self._waiting_in(quota))
        return [[record.pod.uid for record in group] for group in groups]

    def queue(self, quota: str) -> Generator[None, None, list[tuple[Pod, ...]]]:
        """The quota's waiting workloads in order: each a pod, or the waiting members of a gang.

        It yields wherever the caller may pause and feed facts.
        """
        return workloads_of(self._queue, self._waiting_in(quota))

    def waiting_count(self, quota: str) -> int:
        return len(self._waiting_in(quota))

    def reservations(self) -> list[ReservedRoom]:
        """All room that is kept for work which has yet to start."""
        self._cycle.observer.observe()
        return [row_of(reservation) for reservation in self._cache.reservations]

    def gang(self, key: str) -> GangFigures | None:
        gang = self._cache.gangs.by_key.get(key)
        return gang.figures() if gang else None

    def take_changed(self) -> Changed:
        cache, queue, observer = self._cache, self._queue, self._cycle.observer
        observer.observe()
        known, moved = cache.tree.quotas, self._reshared.with_subtrees(observer.changed_quotas)
        names = {quota.name for quota in moved if quota.name in known}
        queues = queue.reconsidered & known.keys()
        changed = Changed(names, queues, observer.changed_gangs, cache.noticed)
        observer.changed_quotas, observer.changed_gangs = set(), set()
        queue.reconsidered, cache.noticed = set(), set()
        return changed

    def recount(self) -> list[str]:
        """Each running total that differs from a plain count of the pods."""
        return list(filter(None, self.recount_in_steps()))

    def recount_in_steps(self) -> Iterator[str | None]:
        """The same, with None wherever the caller may pause and feed facts."""
        return differences(self._cache)

    def _record(self, uid: str) -> PodRecord | None:
        return self._cache.ledger.records.get(uid)

    def _waiting_in(self, name: str) -> Mapping[PodRecord, None]:
        self._cycle.observer.observe()
        quota = self._cache.tree.quotas.get(name)
        return self._queue.waiting.get(quota, {}) if quota else {}

    def _told(self) -> Cache:
        """For every fact: it may be why a plan that was dropped is right again."""
        self._cycle.plan_search.note_fact()
        return self._cache

    def _at(self, now: float) -> Cycle:
        cache = self._cache
        if now > cache.now:
            cache.now = now
            cache.follow_outages()
        return self._cycle
