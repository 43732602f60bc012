"""At rest: whoever still waits could not have been helped, and says truly why."""

from itertools import chain

from quotagate.engine.model.decisions import Cause, Reason
from quotagate.engine.model.objects import Stage
from tests.engine.simulation import brute
from tests.engine.simulation.held import beside, holds_against, pods_of

HOUR = 3600
NOMINATED = (
    Reason.RECLAIM_PLANNED, Reason.MIN_RUN_TIME, Reason.EVICTION_LIMIT, Reason.RECLAIM_DEADLINE,
    Reason.RECLAIMING, Reason.MOVING,
)  # fmt: skip
_BARRED = (
    Reason.PAUSED, Reason.DRAINING, Reason.BUDGET_SPENT, Reason.MEMBER_AT_MAX,
    Reason.NON_PREEMPTIBLE_OVER_MIN,
)  # fmt: skip


class Waits:
    def __init__(self, judge):
        self._judge, self._seen = judge, judge.seen

    def check(self, world, plain, rows, *, for_good):
        reserved = {pod.uid for pod, _ in (*plain.decided.held, *plain.decided.pledged)}
        examined = set()
        for pod in sorted(plain.pods, key=lambda pod: pod.created):
            if pod.node or pod.labels["app"] in examined:
                continue
            examined.add(pod.labels["app"])
            self._seen["waits"] += 1
            wait = world.engine.why(pod.uid, world.now)
            assert wait is not None, f"promise 7: {pod.name} waits, and says nothing"
            if wait.reason is Reason.MOVING and _replaces_a_leaving_pod(plain, pod):
                assert not for_good, f"a moved pod's replacement still waits: {wait.message}"
            elif wait.reason in NOMINATED:
                assert pod.uid in reserved, f"promise 7: no room is held for {pod.name}"
                assert not for_good, f"promise 2: {pod.name} still waits: {wait.message}"
            elif pod.uid in reserved:
                assert not for_good, f"promise 4: room is still held for {pod.name}"
            elif not plain.path(pod.quota):
                assert pod.stage is not Stage.GATED or wait.reason is Reason.UNKNOWN_QUOTA
            elif pod.stage is Stage.GATED:
                self._check_gated(plain, rows, pod, wait)
            elif for_good:
                self._check_released(plain, pod, wait)

    def _check_gated(self, plain, rows, pod, wait):
        unit, context = plain.unit_of(pod), f"promise 7: {pod.name}: {wait.message}"
        if wait.reason is Reason.GANG_INCOMPLETE:
            assert unit is None, context
            return
        if wait.reason is Reason.UNSCHEDULABLE:
            timeouts = (e.pod.gang for e in self._judge.evictions if e.cause is Cause.GANG_TIMEOUT)
            assert set(timeouts) & set(plain.gangs_with(pod)), context
            return
        assert unit is not None, context
        if wait.reason is Reason.BACKING_OFF:
            self._seen["gangs that back off"] += 1
            own = (e for e in self._judge.evictions if e.pod.gang in plain.gangs_with(pod))
            times = {e.pod.since for e in own if e.cause is Cause.RECLAIMED}
            assert len(times) > 1 and not plain.within_min(unit), context
            assert wait.due <= plain.now + 8 * HOUR, context
            return
        if wait.reason is Reason.QUEUED:
            assert _follows_others(plain, pod), f"promise 4: {pod.name} fits, and is not started"
            return
        # A start time also holds the workload's part of its member's max.
        timed = [row for row in chain(*holds_against(plain, rows, unit)) if row.starts_by]
        books = beside(plain, timed) if wait.reason is Reason.MEMBER_AT_MAX else plain
        flavors = [each for each in plain.flavors_for(unit) if not books.is_barred(unit, each)]
        _check_reason(plain, rows, unit, wait, flavors)
        if wait.holder in plain.pledged and plain.is_ahead(wait.holder, pod):  # noqa: SIM102
            if not plain.within_min(unit):
                self._seen["excused: its start would cost an older pod its right"] += 1
                return
        own, others = holds_against(plain, rows, unit)
        beside_own = beside(plain, own)
        is_owed = beside_own.within_share(unit)
        if is_owed or plain.policy.lends_leftovers:
            books = beside_own if is_owed else beside(plain, [*own, *others])
            self._seen["waits beside a hold"] += bool(own or (others and not is_owed))
            for flavor in flavors:
                assert not books.has_room(unit, flavor), f"promise 4: {pod.name} fits"
        if not flavors:
            return
        keeps_its_right = is_owed and _rights(beside_own, unit) == _rights(plain, unit)
        leaving = [pod for pod, _ in plain.on_nodes if plain.is_leaving(pod)]
        leaving += [*plain.planned, *plain.held]
        if is_owed:
            # It would take the room of a plan with a worse right, and evict nobody for that.
            leaving += [p for p in plain.pledged if not plain.without([p]).within_share([p])]
        if not own or (
            keeps_its_right and not any(plain.has_room(unit, each, leaving) for each in flavors)
        ):
            self._check_guarantee(plain, unit, wait)
        elif plain.within_share(unit):
            self._seen["excused: behind its own quota's hold"] += 1

    def _check_released(self, plain, pod, wait):
        """It is charged already, in one flavor, so it is judged as if it had yet to ask."""
        if pod.gang or pod.shared_claims:
            self._seen["excused: a released member of a gang, or user of a claim"] += 1
            return
        books = plain.without([pod])
        books.flavors_for = lambda _: [plain.flavor_of(pod)]
        books.is_barred = lambda *_: False
        books.levels_lack = lambda *_: set()
        self._seen["released pods with no node"] += 1
        self._check_guarantee(books, [pod], wait)

    def _check_guarantee(self, plain, unit, wait):
        policy, quota = plain.policy, unit[0].quota
        if policy.reclaim == "off" or policy.guarantee_usage or not plain.asks(unit):
            return
        by_flavor = any(plain.within_flavor_min(unit, each) for each in plain.flavors_for(unit))
        if not (plain.within_share(unit) or by_flavor):
            return
        cores = plain.asks(unit).get("cpu", 0)
        if cores and plain.taken[quota, "cpu"] + cores > plain.runtime[quota, "cpu"]:
            self._seen["excused: it would borrow cores"] += 1
            return
        self._seen["guarantees"] += 1
        # A quota's own leaving pods count until they are gone, as do those outside every quota.
        leaving = [p for p, _ in plain.on_nodes if plain.is_leaving(p) and p.quota != quota]
        leaving = [
            pod for pod in leaving if plain.path(pod.quota) or not plain.levels_lack(unit, None)
        ]
        later = plain.without(leaving)
        taken = {pod.labels["app"] for pod in plain.planned}
        taken |= {pod.labels["app"] for pod, _ in (*plain.decided.held, *plain.decided.pledged)}

        def is_free(pod):
            return pod.labels["app"] not in taken

        found = brute.owed_set(later, unit, is_free)
        if found is None:
            return
        owed_later = list(_owed_later(plain, unit, is_free))
        if None in owed_later:
            self._seen["excused: it lacks what it is owed only for the moment"] += 1
            return
        if not owed_later and _fits_before_late_starts(later, unit):
            self._seen["excused: its room comes with no eviction, before held room is used"] += 1
            return
        gone_by = max(_gone_by(plain, unit, each, leaving) for each in (found, *owed_later))
        if wait.starts_by and wait.starts_by <= gone_by:
            self._seen["excused: its start time may come before the victims have gone"] += 1
            return
        if rival := wait.rival:
            assert rival.node is None and plain.is_admitted(rival), f"promise 7: {wait.message}"
            self._seen["excused: a released pod would take the room"] += 1
            return
        if not plain.within_min(unit) and any(plain.has_a_surge(pod.quota) for pod in found):
            self._seen["excused: only a min takes a surge pod's room"] += 1
            return
        if any(_is_awaited(plain, pod) for pod in found):
            self._seen["excused: another preemptor needs the victim near it"] += 1
            return
        if _partner_ends_first(plain, unit[0], gone_by):
            self._seen["excused: a run-time limit stops its partner first"] += 1
            return
        if self._judge.has_lost(unit[0]):
            # Once it has won room and lost it, it is owed no other winner's room.
            spared = taken | self._judge.winners
            found = brute.owed_set(later, unit, lambda pod: pod.labels["app"] not in spared)
            self._seen["excused: it has won room and lost it"] += found is None
        names = [pod.name for pod in found or ()]
        assert not names, f"promise 2: {unit[0].name} waits, {names} could go; {wait.message}"


def _replaces_a_leaving_pod(plain, pod):
    """One of its owner's that is being moved, and for whose replacement a node is held."""
    moved = {each.uid for each in plain.decided.replaces.values()}
    return any(p.uid in moved and p.owner == pod.owner for p in plain.pods if p.grace_ends)


def _owed_later(plain, unit, may_go):
    """Once the leaving pods have gone: as it is, with no room held, and with plans carried out.

    Each time that it would still lack room: the victims that it is owed, or None.
    """
    held = [pod for pod, _ in plain.decided.held]
    leaving = [pod for pod, _ in plain.on_nodes if plain.is_leaving(pod)]
    for books in map(plain.without, (leaving, leaving + held, leaving + plain.planned)):
        if not any(books.has_room(unit, flavor) for flavor in books.flavors_for(unit)):
            yield brute.owed_set(books, unit, may_go)


def _fits_before_late_starts(books, unit):
    """A pod whose node is overfull starts only once those that count against the unit have gone."""
    held = books.decided.held
    late = [pod for pod, node in held if node and books.nodes_lack([pod], [node], [pod])]
    books = books.without(late)
    return bool(late) and any(books.has_room(unit, each) for each in books.flavors_for(unit))


def _rights(plain, unit):
    """Which mins cover it, and in which flavors it is within its own max."""
    quota, flavors = unit[0].quota, plain.flavors_for(unit)
    within_max = [
        all(plain.taken[quota, r] + n <= plain.limit(quota, r) for r, n in asks.items())
        for asks in (plain.asks(unit, each) for each in flavors)
    ]
    by_devices = [plain.has_devices_within_min(unit, each) for each in flavors]
    return plain.within_min(unit), by_devices, within_max


def _is_awaited(plain, pod):
    peers = (each.placement.peers for each, _ in (*plain.decided.held, *plain.decided.pledged))
    terms = (term for each in peers if each for term in each.affinity)
    return any(term.has(pod.namespace, pod.labels) for term in terms)


def _gone_by(plain, unit, victims, leaving):
    """When a reclaim of these victims would have freed its room, at the latest."""
    policy, now = plain.policy, plain.now
    delay = plain.setting(unit[0].quota, "reclaim_delay")
    hours = sum(
        (now - p.since) / HOUR * (p.charge["cpu"] + plain.gpus(p)) for p in victims if p.node
    )
    per_hour = HOUR if delay and not plain.within_min(unit) else delay
    patience = min(per_hour * hours, policy.max_patience)
    protected = (p.since + plain.setting(p.quota, "min_run_time") for p in victims if p.node)
    # Among victims that are gone within a minute, the engine goes by other things than speed.
    gone_by = max(now + delay, now + patience, *protected) + max(60, *(p.grace for p in victims))
    if not brute.within_budgets(plain, victims):
        gone_by = max(gone_by, now + policy.reclaim_deadline)
    flavors = plain.flavors_for(unit)
    for pod in sorted(leaving, key=lambda pod: pod.grace_ends or 0):
        gone = [*victims, *(each for each in leaving if (each.grace_ends or 0) <= gone_by)]
        if any(plain.has_room(unit, flavor, gone) for flavor in flavors):
            break
        # It needs the room of a pod that is slow to leave, too.
        gone_by = max(gone_by, pod.grace_ends or now + pod.grace)
    return gone_by


def _partner_ends_first(plain, pod, time):
    terms = pod.placement.peers.affinity if pod.placement.peers else ()
    for partner in plain.admitted:
        if partner.node and any(term.has(partner.namespace, partner.labels) for term in terms):
            of_policies = (each.max_run_time for each in plain.terms_of(partner.quota))
            limit = min(filter(None, (partner.max_run_time, *of_policies)), default=None)
            if limit and partner.since + limit <= time:
                return True
    return False


def _follows_others(plain, pod):
    """Its gang's minimum comes first, or another user of its claim that has no node yet."""
    if pod.shared_claims:
        ahead = (*plain.held, *plain.pledged, *(p for p in plain.admitted if not p.node))
        return any(p.shared_claims == pod.shared_claims for p in ahead)
    live = [p for p in plain.admitted if p.gang in plain.gangs_with(pod) and not p.grace_ends]
    return pod.gang and len(live) < pod.gang_spec.min_members * len(plain.gangs_with(pod))


def _check_reason(plain, rows, unit, wait, flavors):
    quota, context = unit[0].quota, f"promise 7: {unit[0].name}: {wait.message}"
    if wait.reason in _BARRED:
        assert len(flavors) < len(plain.flavors_for(unit)), context
    if wait.reason is Reason.NEVER_FITS and not wait.limits and not unit[0].placement.peers:
        everybody = [pod for pod, _ in plain.on_nodes if pod.gang != (unit[0].gang or "")]
        assert not any(any(plain.seatings(unit, each, everybody)) for each in flavors), context
    if wait.reason is Reason.DISRUPTION_BUDGET:
        named = {key.partition("/")[2] for key in wait.budgets}
        assert named and named <= {budget.name for budget in plain.budgets}, context
    is_for_a_window = wait.holder and not wait.holder.namespace
    if is_for_a_window and any(plain.is_closed(node, unit[0]) for node in plain.nodes):
        return
    if wait.reason is Reason.ROOM_HELD:
        own, others = holds_against(plain, rows, unit)
        holds = own if beside(plain, own).within_share(unit) else [*own, *others]
        holders = (*pods_of(holds), *plain.decided.held, *plain.decided.pledged)
        assert holders, context
        assert not wait.holder or wait.holder.uid in {pod.uid for pod, _ in holders}, context
    for limit in wait.limits:
        assert limit.taken + limit.asked > limit.limit, context
        if limit.kind == "runtime":
            assert limit.limit == plain.runtime[quota, limit.resource], context
        if limit.kind == "max" and limit.quota == quota and wait.reason is not Reason.NEVER_FITS:
            figures = (plain.limit(quota, limit.resource), plain.used[quota, limit.resource])
            assert (limit.limit, limit.taken - limit.held) == figures, context
