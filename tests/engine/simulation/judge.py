"""The promises, checked against the plain reckoning. docs/concepts.md lists them by number."""

import re
from collections import Counter

from quotagate.engine.model.decisions import Cause, Evict, Reason, Release
from quotagate.engine.model.objects import Stage
from quotagate.engine.model.terms import NO_TERMS
from tests.engine.simulation import brute
from tests.engine.simulation.evictions import Evictions
from tests.engine.simulation.holds import ahead_in_its_quota, has_held_room, holds
from tests.engine.simulation.owners import Owners
from tests.engine.simulation.start_times import StartTimes

_PLANNED = (Reason.RECLAIM_PLANNED, Reason.MIN_RUN_TIME, Reason.EVICTION_LIMIT)
_NOMINATED = (*_PLANNED, Reason.RECLAIM_DEADLINE, Reason.RECLAIMING)
_FOR_A_POD = (Cause.RECLAIMED, Cause.DISPLACED)


class Judge:
    def __init__(self):
        self.evictions = []
        # How often each check had something to check.
        self.seen = Counter()
        self._owners = Owners(self.seen)
        self._evictions = Evictions(self.seen)
        # Workloads that evicted somebody, and those of them that were then evicted.
        self._winners, self._losers = set(), set()
        # In the calm: gangs that started.
        self._started = set()
        self._start_times = StartTimes(self.seen, self._winners)

    def saw(self, world, actions):
        plain = world.plain()
        releases = [action for action in actions if isinstance(action, Release)]
        evictions = [action for action in actions if isinstance(action, Evict)]
        for release in releases:
            self._check_release(world, plain, release)
        first_time = [e for e in evictions if e.pod.uid not in world.evicted]
        for owner in dict.fromkeys(e.for_pod.uid for e in first_time if e.for_pod):
            batch = [e for e in first_time if e.for_pod and e.for_pod.uid == owner]
            if not any(e.pod == old.pod for e in batch for old in self.evictions):
                self._evictions.check(world, plain, batch)
                self._check_reclaim(world, plain, batch)
        for eviction in evictions:
            self._check_eviction(plain, eviction)
        self.evictions += evictions

    def _check_release(self, world, plain, release):
        pod, self.seen["admissions"] = release.pod, self.seen["admissions"] + 1
        for level in plain.paths[pod.quota]:
            terms = plain.terms.get(level, NO_TERMS)
            assert not terms.stop, "a paused quota started a pod"
            for resource in plain.asks([pod]):
                assert plain.used[level, resource] <= plain.limit(level, resource), "promise 1"
            for resource, most in terms.member_max.items() if pod.charge["gpu"] else ():
                own = (p for p in plain.admitted if p.labels["user"] == pod.labels["user"])
                assert plain.sums(own)[level, resource] <= most, "promise 1: member max"
        if world.is_calm:
            self._start_times.saw_start(plain, pod)
            self._owners.saw_start(plain, pod)
        members = [p for p in plain.gang_of(pod) if p.uid not in world.evicted]
        is_first = pod.gang and all(p.stage is Stage.GATED for p in members)
        if is_first and world.is_calm:
            self._check_gang_start(plain, pod, members)
        if pod.gang_spec and pod.gang_spec.topology_required and world.is_calm:
            self.seen["racks"] += 1
            (rack,) = (each.values[0] for each in release.require if each.key == "rack")
            racks = {plain.nodes[p.node].labels["rack"] for p in members if p.node}
            assert rack in racks or not racks, "a gang left its rack"

    def _check_gang_start(self, plain, pod, members):
        self.seen["gang starts"] += 1
        done = sum(p.gang == pod.gang and p.stage is Stage.SUCCEEDED for p in plain.all_pods)
        members = len(members) + done + sum(p.gang == pod.gang for p in plain.held)
        assert members >= pod.gang_spec.min_members, "promise 10: a gang started in part"
        for gang in plain.gangs_with(pod):
            assert any(p.gang == gang for p in plain.admitted), "promise 10: half of a group"
        if pod.leader:
            self._started.add(pod.uid)

    def _check_eviction(self, plain, eviction):
        pod = eviction.pod
        assert eviction.message
        is_uncovered = eviction.cause is Cause.RECLAIMED and not plain.asks([pod])
        is_enforced = eviction.cause in (Cause.OVER_MAX, Cause.RUN_TIME_LIMIT)
        assert pod.preemptible or is_enforced or is_uncovered
        if (eviction.force or eviction.grace is not None) and eviction.for_pod:
            self._check_deadline(plain, eviction)
        if pod.labels["app"] in self._winners:
            self._losers.add(_kind(pod))
        if eviction.cause is Cause.GANG_TIMEOUT:
            named = re.search(r"gang \w+/(\w+)", eviction.message)[1]
            assert named in plain.gangs_with(pod), "promise 9: another gang's timeout"

    def _check_deadline(self, plain, eviction):
        self.seen["deadlines"] += 1
        deadline, owner = plain.policy.reclaim_deadline, eviction.for_pod
        assert deadline is not None, "a victim was cut short with no deadline"
        stop = eviction.pod.grace if eviction.grace is None else eviction.grace
        assert stop >= min(eviction.pod.grace, 30), "a victim had no time to stop"
        members = [p for p in plain.all_pods if owner.gang and p.gang in plain.gangs_with(owner)]
        earliest = min(pod.created for pod in (owner, *members)) + deadline
        cut_at = plain.now + (30 if eviction.force else stop + 1)
        assert cut_at >= earliest, "a victim was cut short before the deadline"

    def _check_reclaim(self, world, plain, batch):
        """By now the engine holds the owner's room, so the plain books count it as taken."""
        self.seen["reclaims"] += 1
        owner = batch[0].for_pod
        self._winners.update(plain.gangs_with(owner) if owner.gang else [owner.labels["app"]])
        assert owner.stage in (Stage.GATED, Stage.UNSCHEDULABLE), "promise 5: nobody waits"
        victims = [p for p in plain.admitted if p.uid in {e.pod.uid for e in batch}]
        leaving = [p for p in plain.admitted if p.grace_ends or p.uid in world.evicted]
        if world.is_calm:
            self._owners.saw_reclaim(plain, owner, [*victims, *leaving])
        plain.admitted = [p for p in plain.admitted if p.grace_ends or p.uid not in world.evicted]
        parts = brute.pieces(plain, victims)
        assert parts is not None, "promise 10: a gang was left below its minimum"
        assert batch[0].force or brute.within_budgets(plain, victims), "a budget was overspent"
        left = plain.taken - plain.sums(victims)
        # What its own quota is about to lose, or holds for others, does not count against it.
        others = [*leaving, *victims, *plain.planned, *(p for p in plain.held if p != owner)]
        own = {r: plain.sums(others)[owner.quota, r] for r in plain.resources}
        for piece in (piece for piece in parts if piece[0].quota != owner.quota):
            self.seen["other quotas' victims"] += 1
            # A leader borrows for its workers as soon as their room is held.
            worker = piece[0]._replace(role="worker", leader=False)
            core = piece + [worker] * (
                piece[0].gang_spec.min_members if any(p.leader for p in piece) else 0
            )
            if not plain.asks(piece):
                self.seen["victims that no quota limits"] += 1
                keys = [r for r in plain.resources if plain.charge(owner).get(r)]
                keys = keys or [r for r in plain.resources if owner.gang]
                assert any(
                    plain.taken[owner.quota, r] <= plain.minimum(owner.quota, r) + own[r]
                    for r in keys
                ), "promise 9: cores were taken for a workload beyond its min"
                continue
            assert any(
                brute.is_above(plain, owner, core, left, resource, plain.floor)
                for resource in plain.resources
            ), "promise 9: a pod within its min was evicted"
            self._evictions.check_right(plain, owner, core, left, own)
        for piece in (piece for piece in parts if piece[0].quota == owner.quota):
            assert all(pod.priority < owner.priority for pod in piece)
        self._check_nobody_is_sparable(plain, owner, batch, victims, leaving)

    def _check_nobody_is_sparable(self, plain, owner, batch, victims, leaving):
        """Exact wherever one plan is all that is under way. `check_owners` covers the rest."""
        gangs = plain.gangs_with(owner)
        unit = [p for p in plain.held if p == owner or (owner.gang and p.gang in gangs)]
        is_alone = unit and len(unit) == len(plain.held) and not leaving
        # The room that was held for a leader's workers is freed with it, and is gone from sight.
        is_alone = is_alone and not (len(victims) == 1 and victims[0].leader)
        if not is_alone or any(p.node is None for p in plain.admitted) or plain.expected:
            return
        flavor = plain.flavor_of(owner)
        plain.held, plain.on_nodes = [], [(p, n) for p, n in plain.on_nodes if p.node]
        del plain.taken
        self.seen["exact reclaims"] += 1
        assert plain.has_room(unit, flavor, victims), "promise 5: the owner would not fit"
        if all(eviction.cause is Cause.RECLAIMED for eviction in batch):
            spared = brute.sparable(plain, unit, flavor, victims)
            assert not spared, "promise 5: a victim could have been spared"

    def saw_cycle(self, world):
        self._evictions.saw_notices(world)

    def saw_rest(self, world):
        self._start_times.saw_rest(world)
        self._owners.saw_rest(world.truth["pod"])

    # At any moment

    def check_books(self, world):
        assert world.engine.recount() == [], "promise 3"
        # Placeholders come and go as the engine takes in its facts.
        world.engine.take_in()
        plain = world.plain()
        for name in plain.quotas:
            figures = world.engine.figures(name)
            for found, expected in (
                (figures.used, plain.used),
                (figures.request, plain.request),
                (figures.runtime, plain.runtime),
            ):
                assert found == {r: expected[name, r] for r in plain.resources}, "promise 3"
        for pod in world.view["pod"].values():
            if pod.stage is Stage.GATED and pod.uid not in world.released:
                assert world.engine.why(pod.uid, world.now).message, "promise 7"

    def check_true_ceiling(self, world):
        """With a fixed tree, what is really there stays under max, however late the news.

        Pods admitted in the webhook are the stated exception, until the engine has heard of them.
        """
        if not world.edits_quotas and not any(p.fast for p in world.truth["pod"].values()):
            plain = world.plain(true=True)
            for (name, resource), used in plain.used.items():
                assert name == "outside" or used <= plain.limit(name, resource), "promise 1"

    # At rest

    def check_owners(self, world):
        pods = world.truth["pod"]
        # Its user may since have deleted the gang that it names.
        self._owners.check(pods, lambda pod: _unit(world.plain(), pod) is not None)
        for leader in filter(None, map(pods.get, self._started)):
            workers = [p for p in world.pods_of(leader.gang) if not (p.leader or p.grace_ends)]
            if leader.node and not leader.grace_ends and leader.gang in world.workloads:
                self.seen["staged starts"] += 1
                started = sum(pod.stage is not Stage.GATED for pod in workers)
                assert started + 1 >= leader.gang_spec.min_members, "promise 10: a leader alone"

    def check_rest(self, world, *, for_good=True):
        """Whoever still waits could not have been helped, and says truly why."""
        plain, examined = world.plain(), set()
        waits = {p.uid: world.engine.why(p.uid, world.now) for p in plain.pods if p.node is None}
        for pod in sorted(plain.pods, key=lambda pod: pod.created):
            wait = waits.get(pod.uid)
            if wait is None or pod.labels["app"] in examined:
                continue
            examined.add(pod.labels["app"])
            self.seen["waits"] += 1
            if wait.reason in _NOMINATED:
                assert not for_good, f"promise 2: {pod.name} still waits for {wait}"
            elif pod.stage is Stage.GATED:
                self._check_wait(plain, pod, wait, waits)

    def _check_wait(self, plain, pod, wait, waits):
        unit = _unit(plain, pod)
        if wait.reason is Reason.GANG_INCOMPLETE:
            assert unit is None, f"promise 7: {wait}"
            return
        if wait.reason is Reason.UNSCHEDULABLE:
            timeouts = (e.pod.gang for e in self.evictions if e.cause is Cause.GANG_TIMEOUT)
            assert set(timeouts) & set(plain.gangs_with(pod)), f"promise 7: {wait}"
            return
        assert unit is not None, f"promise 7: {wait}"
        if wait.reason is Reason.QUEUED:
            assert "has its minimum" in wait.message, (
                f"promise 4: {pod.name} fits, and is not started"
            )
            return
        flavors = [each for each in plain.flavors_for(unit) if not plain.is_barred(unit, each)]
        _check_reason(plain, unit, wait, flavors)
        if wait.reason is Reason.ROOM_HELD:
            self.seen["holds"] += 1
            _check_holder(plain, unit, wait, waits)
            return
        if any(holds(waits, other) for other in ahead_in_its_quota(plain, unit)):
            # Its own quota's room is held for a workload that comes before it.
            return
        # Pods that the scheduler has yet to place may take any node, or none.
        unplaced = [other for other in plain.admitted if other.node is None]
        may_borrow = plain.policy.lends_leftovers and not any(map(has_held_room, waits.values()))
        for flavor in flavors:
            if plain.within_share(unit) or may_borrow:
                assert not plain.has_room(unit, flavor), f"promise 4: {pod.name} fits, but {wait}"
        if plain.policy.reclaim != "off" and not plain.policy.guarantee_usage and flavors:
            for books in _books_to_judge(plain, pod.quota):
                self._check_guarantee(books, unit, wait, unplaced)

    def _check_guarantee(self, plain, unit, wait, unplaced):
        if not plain.asks(unit):
            return
        if not plain.within_share(unit) and not any(
            plain.within_flavor_min(unit, flavor) for flavor in plain.flavors_for(unit)
        ):
            return
        if not plain.within_share([p._replace(charge={**p.charge, "gpu": 0}) for p in unit]):
            return
        if rival := re.search(r"pod \w+/(\S+) is released, has no node", wait.message):
            assert rival[1] in [pod.name for pod in unplaced], f"promise 7: {wait}"
            self.seen["rivals"] += 1
        self.seen["guarantees"] += 1
        # Once it has won room and lost it, it is owed no other winner's room.
        spared = self._winners if _kind(unit[0]) in self._losers else ()
        rivals = unplaced if rival else ()
        found = brute.owed_set(plain, unit, lambda pod: pod.labels["app"] not in spared, rivals)
        names = [pod.name for pod in found or ()]
        assert found is None, f"promise 2: {unit[0].name} waits, {names} could go; {wait.message}"


def _books_to_judge(plain, quota):
    """Those of later; and those of now too, where they differ and no room is changing hands."""
    later = plain.once_others_have_left(quota)
    is_leaving = any(pod.grace_ends for pod in plain.admitted)
    is_changing_hands = is_leaving or len(plain.held) > len(plain.expected)
    is_same = (later.admitted, later.on_nodes) == (plain.admitted, plain.on_nodes)
    return [later] if is_changing_hands or (is_same and not later.may_give_way) else [later, plain]


def _kind(pod):
    return pod.quota, pod.priority, tuple(pod.requests.items())


def _check_holder(plain, unit, wait, waits):
    """The pod that is named does wait with room held, and has a right to keep this one out."""
    if "a pod still to come" in wait.message:
        assert plain.held, f"promise 7: {wait}"
        return
    name = re.search(r"held for pod \w+/([\w-]+)", wait.message)[1]
    holder = next(pod for pod in plain.pods if pod.name == name)
    assert holds(waits, holder), f"promise 7: {wait}"
    if waits[holder.uid].reason in _NOMINATED:
        return
    is_own = any(holds(waits, pod) for pod in ahead_in_its_quota(plain, unit))
    assert is_own or not plain.within_share(unit), f"promise 4: within its share, but {wait}"


def _check_reason(plain, unit, wait, flavors):
    quota, context = unit[0].quota, f"promise 7: {unit[0].name}: {wait.message}"
    barred = (Reason.PAUSED, Reason.BUDGET_SPENT, Reason.MEMBER_AT_MAX)
    if wait.reason in (*barred, Reason.NON_PREEMPTIBLE_OVER_MIN):
        assert len(flavors) < len(plain.flavors_for(unit)), context
    if wait.reason is Reason.NEVER_FITS and not wait.limits:
        everybody = [pod for pod, _ in plain.on_nodes if pod.gang != (unit[0].gang or "")]
        assert not any(any(plain.seatings(unit, each, everybody)) for each in flavors), context
    if wait.reason is Reason.DISRUPTION_BUDGET:
        assert any(f"/{budget.name} " in wait.message for budget in plain.budgets), context
    for limit in wait.limits:
        assert limit.taken + limit.asked > limit.limit, context
        if limit.kind == "runtime":
            assert limit.limit == plain.runtime[quota, limit.resource], context
        if limit.kind == "max" and limit.quota == quota and wait.reason is not Reason.NEVER_FITS:
            figures = (plain.limit(quota, limit.resource), plain.used[quota, limit.resource])
            assert (limit.limit, limit.taken - limit.held) == figures, context


def _unit(plain, pod):
    """The pods that must start with it, or None if its gang lacks some."""
    if pod.gang is None:
        return [pod]
    unit, is_live = (
        [],
        any(p.gang in plain.gangs_with(pod) for p in plain.admitted if not p.grace_ends),
    )
    for gang in plain.gangs_with(pod):
        live = [p for p in plain.admitted if p.gang == gang and p.grace_ends is None]
        done = sum(p.gang == gang and p.stage is Stage.SUCCEEDED for p in plain.all_pods)
        gated = [p for p in plain.pods if p.gang == gang and p not in plain.admitted]
        gated += [p for p in plain.expected if p.gang == gang and p not in plain.held]
        lacking = max(pod.gang_spec.min_members - len(live) - done, 0)
        if len(gated) < lacking and not is_live:
            return None
        unit += gated[:lacking]
    named = [key.split("/")[1] for key in pod.gang_spec.group]
    if not is_live and not all(any(p.gang == gang for p in plain.all_pods) for gang in named):
        return None
    return unit or [pod]
