"""Each reclaim or displacement: who had a right to whom, and that nobody went needlessly."""

from quotagate.engine.model.decisions import Cause
from quotagate.engine.model.objects import Stage
from tests.engine.simulation import brute


def check(plain, batch, seen):
    """`batch` is all for one workload. By now its room is held, so the books count it as taken."""
    owner, uids = batch[0].for_pod, {eviction.pod.uid for eviction in batch}
    assert owner.stage in (Stage.GATED, Stage.UNSCHEDULABLE), "promise 5: nobody waits"
    victims = [pod for pod in plain.admitted if pod.uid in uids]
    leaving = [pod for pod in plain.admitted if plain.is_leaving(pod) and pod.uid not in uids]
    staying = plain.without([pod for pod in leaving if pod.grace_ends is None])
    # A non-preemptible gang loses only the members that are in the owner's pool.
    pinned = [p for p in staying.admitted if not (p.preemptible or p in victims)]
    if any(plain.trespasses(pod, owner.quota) for pod in victims):
        staying = staying.without(
            [p for p in pinned if not (p.node and plain.trespasses(p, owner.quota))]
        )
    parts = brute.pieces(staying, victims)
    if parts is None:
        # A member that holds no device is no part of what its gang's min covers.
        spared = [pod for pod in victims if plain.gpus(pod) or not pod.gang]
        parts = brute.pieces(staying, spared)
        assert parts is not None and _has_devices(plain, owner), "promise 10: a gang was broken"
    kept = [e.pod for e in batch if not e.force or plain.setting(e.pod.quota, "keep_budgets")]
    assert not kept or brute.within_budgets(plain, kept), "a budget was overspent"
    freed = [pod.shared_claims for pod in victims if pod.shared_claims and not pod.grace_ends]
    for piece in parts:
        if piece[0].grace_ends and piece[0].shared_claims in freed:
            # It is hurried along with its claim's other users, and judged with them.
            continue
        if piece[0].quota != owner.quota:
            seen["other quotas' victims"] += 1
            # The last of a claim's leaving users frees its devices, whichever of them pays.
            claims = piece[0].shared_claims or None
            payers = [p for p in leaving if p.shared_claims == claims and plain.bears_its_claim(p)]
            rest = [pod for pod in leaving if pod not in payers]
            # They are alike, so it is judged in that one's place.
            instead = dict(zip([piece[0].uid], payers, strict=False))
            judged, gone = ([instead.get(p.uid, p) for p in pods] for pods in (piece, victims))
            _check_right(plain, owner, judged, gone, rest, seen)
        elif plain.asks(piece) or piece[0].node:
            assert all(pod.priority < owner.priority for pod in piece), "it displaced an equal"
    if not leaving:
        _check_nobody_is_sparable(plain, batch, victims, seen)


def check_window(plain, batch, seen):
    """Loans are called in only from quotas above their min, while some quota has a window."""
    seen["loans called in"] += 1
    windows = [name for name in plain.quotas if plain.terms_of(name)[0].calls_in_loans]
    victims = [pod for pod in plain.admitted if pod.uid in {each.pod.uid for each in batch}]
    # A window's quota that lends nothing keeps its cores too.
    lent = [r for r in plain.resources if any(plain.unlent(name, r) for name in windows)]
    for pod in victims:
        # A gang may also be above it by the room that is held for its workers.
        is_above = any(plain.taken[pod.quota, r] > plain.floor(pod.quota, r) for r in lent)
        others = [name for name in windows if name not in plain.path(pod.quota)]
        if any(plain.trespasses(pod, name) for name in others):
            seen["victims in another tree's pool"] += 1
            continue
        assert others and (is_above or pod.leader), "promise 9: a window took a pod within its min"


def _has_devices(plain, owner):
    return any(plain.gpus(p) for p in (owner, *plain.held) if p.gang == owner.gang)


def _check_right(plain, owner, piece, victims, leaving, seen):
    """A share reaches quotas above their share. Only a min reaches further."""
    if any(plain.trespasses(pod, owner.quota) for pod in piece):
        seen["victims in another tree's pool"] += 1
        return
    # What its own quota is about to lose, or holds for others, does not count against it.
    own = plain.used - plain.sums([*victims, *leaving, *plain.replaced_by(owner)])
    own += plain.sums(_held_for(plain, owner))
    asked = [
        r
        for r in plain.resources
        if plain.charge(owner).get(r) or owner.gang or owner.shared_claims
    ]
    asked = [r for r in asked if own[owner.quota, r]]
    by_min = any(own[owner.quota, r] <= plain.minimum(owner.quota, r) for r in asked)
    if not plain.asks(piece):
        seen["victims that no quota limits"] += 1
        assert by_min, "promise 9: cores were taken for a workload beyond its min"
        return
    # A leader borrows for its workers as soon as their room is held.
    workers = piece[0].gang_spec.min_members if any(pod.leader for pod in piece) else 0
    core = piece + [piece[0]._replace(role="worker", leader=False)] * workers
    to_come = [pod for pod in plain.held if pod in plain.expected]
    left = plain.used + plain.sums(to_come) - plain.sums(victims)

    def is_above(resource, bound):
        return brute.is_above(plain, owner.quota, core, left, resource, bound)

    assert any(is_above(r, plain.floor) for r in plain.resources), (
        "promise 9: a pod within its min was evicted"
    )
    seen["rights"] += 1
    # The workers of a leader that goes too were in the shares, and are gone from sight.
    share = plain.floor if any(pod.leader for pod in victims if pod not in piece) else plain.share
    by_share = plain.policy.reclaim == "share" and any(
        own[owner.quota, r] <= plain.share(owner.quota, r) and is_above(r, share) for r in asked
    )
    assert by_min or by_share, "promise 9: the preemptor had no right to that victim"


def _held_for(plain, owner):
    """Itself, or what its gang lacks of its minimum. Further members have plans of their own."""
    itself = [pod for pod in plain.held if pod.uid == owner.uid]
    if not owner.gang:
        return itself
    started = [pod for pod in plain.gang_of(owner) if not plain.is_leaving(pod)]
    members = [pod for pod in plain.held if pod.gang == owner.gang]
    return members[: max(owner.gang_spec.min_members - len(started), 0)] or itself


def _check_nobody_is_sparable(plain, batch, victims, seen):
    """Exact wherever one plan is all that is under way. `owners.py` covers the rest."""
    owner = batch[0].for_pod
    unit = [
        p for p in plain.held if p == owner or (owner.gang and p.gang in plain.gangs_with(owner))
    ]
    is_alone = unit and len(unit) == len(plain.held) and not (plain.pledged or plain.expected)
    # The room that was held for a leader's workers is freed with it, and is gone from sight.
    is_alone = is_alone and not any(pod.leader for pod in victims)
    # pod_sets.py seats the pods that differ from each other.
    is_alone = is_alone and not any(pod.topologies for pod in unit)
    if not is_alone or any(pod.node not in plain.nodes for pod in plain.admitted):
        return
    flavor, plain = plain.flavor_of(owner), plain.without(unit)
    # For the rules among pods, they are still there.
    plain.decided = plain.decided._replace(evicted=frozenset())
    seen["exact reclaims"] += 1
    assert plain.has_room(unit, flavor, victims), "promise 5: the preemptor would not fit"
    if all(eviction.cause is Cause.RECLAIMED for eviction in batch):
        assert not brute.sparable(plain, unit, flavor, victims), "promise 5: one could be spared"
