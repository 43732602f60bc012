"""Who may be moved. A move is an eviction whose replacement has a node reserved first."""

from collections import Counter

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.disruption import BudgetKey
from quotagate.engine.cache.gangs import LIVE, Phase
from quotagate.engine.cache.moves import STEP_SECONDS
from quotagate.engine.cache.pods import PodRecord, State, Workload
from quotagate.engine.fit.request import Request
from quotagate.engine.preemption.rules import awaited_partners, can_be_evicted
from quotagate.engine.queue.backoff import BackoffTable

# A job that has run for less than this loses little.
YOUNG = 600
# Each of a gang's pods needs a new node, and a plan must not take long to make.
_LARGEST_GANG = 64


class Movable:
    """For one waiting workload, whose moves would begin at `due`."""

    def __init__(self, request: Request, backoff: BackoffTable, due: float) -> None:
        self._request, self._cache, self._backoff, self._due = request, request.cache, backoff, due
        self._asked_at = min(r.pod.queued_at or r.pod.created for r in request.workload)
        self._own = {record.pod.owner_key for record in request.workload if record.pod.gang}
        self._partners = [term for _, term in awaited_partners(self._cache, after_plans=True)]
        self._by_gang: dict[str, Workload] = {}
        self._serves: dict[str | None, bool] = {}
        # Whether any pod that it was asked about is of a kind that is moved.
        self.met_any = False
        # Those that have kept such a pod in place.
        self.spent_budgets: dict[BudgetKey, None] = {}
        self.ignores_budgets = False

    def forget(self) -> None:
        self._by_gang.clear()
        self._serves.clear()

    def with_pod(self, record: PodRecord) -> Workload:
        """All that would be moved with it. Empty if it stays."""
        if (key := record.gang_key) is None:
            return (record,) if self._may_move((record,)) else ()
        if key not in self._by_gang:
            members = _whole_gang(self._cache, key)
            self._by_gang[key] = members if members and self._may_move(members) else ()
        return self._by_gang[key]

    def _may_move(self, pods: Workload) -> bool:
        is_willing = all(map(self._is_willing, pods))
        self.met_any |= is_willing
        return is_willing and all(map(self._is_free, pods))

    def _is_willing(self, record: PodRecord) -> bool:
        pod, wish = record.pod, self._cache.moves.is_movable(record)
        if wish is not None or pod.has_local_storage:
            return bool(wish)
        if pod.deployment:
            if pod.owner_key not in self._serves:
                self._serves[pod.owner_key] = _keeps_serving(self._cache, record)
            return self._serves[pod.owner_key]
        return pod.is_job and pod.since is not None and self._due < pod.since + YOUNG

    def _is_free(self, record: PodRecord) -> bool:
        cache, pod = self._cache, record.pod
        if record.victim_of or record in self._backoff.entries or pod.owner_key in self._own:
            return False
        if any(term.has(pod.namespace, pod.labels) for term in self._partners):
            return False
        return (
            could_come_back(cache, record)
            and not self._request.must_be_near(record)
            and not cache.moves.has_had_its_turn(record, self._asked_at, cache.now)
            and cache.times.protected_until(record) <= self._due
        )

    def is_within_budgets(self, pods: Workload) -> bool:
        """An owner whose last move has spent its budget gets that back with the replacement."""
        cache = self._cache
        is_under_way = pods[0].pod.owner_key in cache.moves.steps
        if self.ignores_budgets or is_under_way or budgets_allow(cache, pods):
            return True
        self.spent_budgets.update(dict.fromkeys(cache.budgets.of_pods(pods)))
        return False


def could_come_back(cache: Cache, record: PodRecord) -> bool:
    """Something makes it again, unharmed, and nothing but a node would then hold it up."""
    pod = record.pod
    if not (pod.owner and pod.requests) or pod.daemon or pod.fragile or pod.shared_claims:
        return False
    if record.state is not State.BOUND or record.is_terminating or record.membership.refusal:
        return False
    if (peers := pod.placement.peers) and (peers.affinity or peers.spread):
        # Where its replacement may go depends on which other pods run by then.
        return False
    if not can_be_evicted(cache, record) or cache.deployments.is_rolling_out(record):
        return False
    ends_in = cache.times.run_time_of(record)
    if ends_in and any(cache.tree.windows_opening(before=cache.now + ends_in + STEP_SECONDS)):
        return False
    levels = (level for account in record.quota.accounts.values() for level in account.levels)
    return (
        all(level.staying <= level.max for level in levels)
        and not record.quota.is_unsettled
        and not any(_could_refuse(cache, record, level.name) for level in record.quota.path)
    )


def _could_refuse(cache: Cache, record: PodRecord, quota: str) -> bool:
    if (terms := cache.tree.terms.get(quota)) is None:
        return False
    members = (each for each in cache.ledger.members_of(record) if each[0].name == quota)
    held = cache.ledger.members.get(member, {}) if (member := next(members, None)) else {}
    is_over = any(held.get(resource, 0) > most for resource, most in terms.member_max.items())
    could_overrun = terms.allowance and record.pod.max_run_time
    return bool(terms.stop or terms.stop_borrowing or is_over or could_overrun)


def budgets_allow(cache: Cache, pods: Workload) -> bool:
    covering = [cache.budgets.covering(record) for record in pods]
    spent = Counter(key for keys in covering for key in keys)
    is_under_one = all(len(keys) < 2 for keys in covering)
    return is_under_one and all(count <= cache.budgets.left(key) for key, count in spent.items())


def goes_one_at_a_time(record: PodRecord) -> bool:
    return not record.pod.is_job


def _keeps_serving(cache: Cache, record: PodRecord) -> bool:
    """Whether its Deployment has two ready replicas, and lacks none but by a move of ours."""
    running = [r for r in cache.deployments.replicas_of(record) if r.is_admitted]
    running = [r for r in running if not r.is_terminating]
    if record.pod.owner_key in cache.moves.steps:
        return any(other.is_ready for other in running)
    return len(running) > 1 and all(other.is_ready for other in running)


def _whole_gang(cache: Cache, key: str) -> Workload:
    """Only one that would start again with just these pods."""
    gang, *linked = cache.gangs.group(key)
    size = gang.count(*LIVE)
    if linked or gang.spec is None or size > _LARGEST_GANG or size != gang.spec.min_members:
        return ()
    if gang.count(Phase.WAITING, Phase.SUCCEEDED, Phase.EXPECTED, Phase.HELD):
        return ()
    members = tuple(gang.each(*LIVE))
    is_one = len({(record.pod.owner_key, record.quota) for record in members}) == 1
    return members if is_one and not any(role.staged for role in gang.roles) else ()
