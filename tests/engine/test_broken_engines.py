"""The checker must be able to fail. Each of these engines is caught within 200 seeds."""

import math
import re
from itertools import chain

import pytest

from quotagate.engine.cache import parts
from quotagate.engine.cache.claims import Claims
from quotagate.engine.cache.deployments import Deployments
from quotagate.engine.cache.ledger import Ledger
from quotagate.engine.cache.moves import Move, Moves
from quotagate.engine.cycle import admit, cycle, due, expiry, find_plan, starvation
from quotagate.engine.cycle.enforce import Enforcer
from quotagate.engine.cycle.mover import Mover
from quotagate.engine.cycle.node_requests import NodeRequests
from quotagate.engine.cycle.stock_outs import StockOuts
from quotagate.engine.engine import Engine
from quotagate.engine.fit import filters, nodes, quota
from quotagate.engine.fit.verdict import Blocked
from quotagate.engine.model.decisions import Reason
from quotagate.engine.preemption import candidates, finder, movable, planner, plans, survey, victims
from quotagate.engine.preemption.debtors import Debtors
from quotagate.engine.preemption.move_planner import MovePlanner
from quotagate.engine.preemption.rules import Judge
from quotagate.engine.queue import pending
from quotagate.engine.queue.wakeups import Wakeups
from quotagate.engine.report import shortage
from tests.engine.simulation import judge, world
from tests.engine.simulation.run import simulate, watch
from tests.engine.simulation.scenes import circle


def ignoring(**settings):
    """An engine that runs on other settings than it was given."""
    return [(world, "Engine", lambda policy: Engine(policy._replace(**settings)))]


def highest_first(harm, ground, on_node, priority, made=candidates.Preference):
    return made(harm, ground, on_node, -priority)


def share_as_min(request, entitlement, view, rights_of=plans.rights_of):
    found = rights_of(request, entitlement, view)
    return [each if each.displaces else each._replace(by_min=each.by_share) for each in found]


def forget_the_refund(ledger, record, remove=Ledger.remove):
    record.charge = None
    remove(ledger, record)


def want_too_much(chosen, short_levels=victims.VictimSet.short_levels):
    short = short_levels(chosen)
    return short if short or len(chosen.victim_of) != 1 else dict.fromkeys(chosen._asked, 1)


def misquote(request, account, gap, share_limit=shortage._share_limit):
    limit = share_limit(request, account, gap)
    return limit._replace(limit=limit.limit - 1)


def shun_winners(queue, waiter, verdict=pending.Queue.verdict):
    found = verdict(queue, waiter)
    return Blocked(*found[:3], Reason.NO_NODE, ()) if waiter.workload[0].win else found


def never_sleep(running, waiter, _):
    running._queue.wakeups.wake(waiter)


def always_patient(time, *_):
    return time._replace(at=time.at + 7200, gone_at=time.gone_at + 7200, is_patient=True)


def fullest_first(account, fullness=pending._fullness):
    return -fullness(account)


def anywhere(planner, view, pods, *_):
    others = (name for name in view.cache.nodes.by_name if name != pods[0].pod.node)
    return Move(pods[0].pod.owner_key, dict.fromkeys(pods, next(others, pods[0].pod.node)))


def only_a_gangs(assignment, domains=admit._domains):
    return {} if any(r.pod.topologies for r in assignment.nodes) else domains(assignment)


def nothing(*_, **__):
    return None


def always(*_):
    return True


def as_it_is(first, *_, **__):
    return first


# Each with what is broken in it, and what the checker must say. The number is a seed that shows
# it, and is only tried first.
BROKEN = {
    "no holds": ([(starvation, "consider_holding", nothing)], "starve", 1),
    "no reclaim delay": (ignoring(reclaim_delay=0), "without its notice", 1),
    "no minimum run time": (ignoring(min_run_time=0), "had not run its minimum", 7),
    "no rate limit": (ignoring(evictions_per_minute=10**6), "too many evictions", 10),
    "--reclaim off ignored": (ignoring(reclaim="share"), "reclaim is off", 1),
    "highest priority evicted first": (
        [(candidates, "Preference", highest_first), (survey, "Preference", highest_first)],
        "out of order",
        1,
    ),
    "loans to the fullest quota first": (
        [(pending, "_fullness", fullest_first)],
        "out of turn",
        16,
    ),
    "a share evicts within a share": (
        [(module, "rights_of", share_as_min) for module in (plans, finder)],
        "no right",
        0,
    ),
    "--no-displace ignored": (ignoring(displace=True), "displacing is off", 9),
    "no notice for a new victim": ([(due, "_after_notice", as_it_is)], "without its notice", 9),
    "no patience": ([(due, "_after_patience", as_it_is)], "no patience", 4),
    "patience without end": ([(due, "_after_patience", always_patient)], "--max-patience", 0),
    "no wait for the deadline": (
        [(find_plan, "deadline_of", lambda request: request.cache.now)],
        "before the deadline",
        5,
    ),
    "cores block devices": ([(Debtors, "ground_by_itself", nothing)], "promise 2", 5),
    "holds begin at once": (ignoring(hold_after=0), "before --hold-after", 0),
    "holds never end": ([(expiry, "length_of_hold", lambda *_: 1e9)], "over a day", 0),
    "room for pods to come is held for ever": (
        [(expiry, "of_pods_to_come", lambda *_: math.inf)],
        "pods that never come",
        8,
    ),
    "waiters never sleep": ([(cycle.Cycle, "_sleep", never_sleep)], "much work", 0),
    "a drain evicts nobody": (
        [(Enforcer, "_may_stop", nothing), *ignoring(reclaim_deadline=None)],
        "outstays",
        2,
    ),
    "anti-affinity ignored": ([(nodes, "has_conflict", nothing)], "no node would take it", 4),
    "shared claims are free": ([(Claims, "_bearers", lambda *_: [])], "promise [13]", 0),
    "moves with no place": (
        [
            (MovePlanner, "_new_nodes", anywhere),
            (Mover, "holds", always),
            (MovePlanner, "_still_holds", always),
        ],
        "no place for it",
        10,
    ),
    "moves without end": ([(Moves, "has_had_its_turn", nothing)], "moves without end", 5),
    "old jobs are moved": ([(movable, "YOUNG", math.inf)], "an old job was moved", 1),
    "--no-move ignored": (ignoring(move=True), "moves are off", 12),
    "nobody is moved": (ignoring(move=False), "nobody was moved", 2),
    "no surge": ([(Deployments, "replaced_by", nothing)], "rollout did not finish", 23),
    "roles ignore their racks": ([(admit, "_domains", only_a_gangs)], "left its rack", 0),
    "roles take each other's nodes": ([(admit, "_contested", lambda *_: {})], "started in part", 4),
    "cards are added up": ([(filters, "in_the_way", nothing)], "no card would take it", 0),
    "stock-outs last": ([(StockOuts, "_no_hope", nothing)], "could have a node", 3),
    "an owner waits for a node": ([(pending, "reclaims_first", nothing)], "owner waits", 0),
    "no gang asks for nodes": (
        [(NodeRequests, "is_for", nothing)],
        "did not wait for its nodes",
        2,
    ),
    "parts are free": (
        [(parts, "_dearest", parts._dearest.__wrapped__), (parts, "_share", lambda *_: 0)],
        "promise [13]: parts|no card",
        0,
    ),
    "no max": ([(quota, "broken_levels", nothing)], "promise 1", 2),
    "nobody owes": ([(Judge, "owes", nothing)], "promise 2", 0),
    "no refund": ([(Ledger, "remove", forget_the_refund)], "promise 3", 0),
    "freed room wakes nobody": ([(Wakeups, "quotas_changed", nothing)], "promise 4", 1),
    "one victim too many": ([(victims.VictimSet, "short_levels", want_too_much)], "promise 5", 4),
    "a winner never starts": ([(pending.Queue, "verdict", shun_winners)], "promise [45]", 8),
    "a wrong figure in a reason": ([(shortage, "_share_limit", misquote)], "promise 7", 0),
    "everybody owes": (
        [(Judge, "_above", always), (Debtors, "_is_above", always)],
        "promise 9",
        0,
    ),
    "gangs are thinned below their minimum": (
        [(module, "spare_members", lambda *_: 99) for module in (candidates, victims)],
        "promise 10",
        0,
    ),
}


def catching_seed(complaint, first):
    for seed in chain([first], range(200)):
        for as_shipped in (False, True):
            try:
                simulate(seed, as_shipped=as_shipped)
            except AssertionError as error:
                if re.search(complaint, str(error)):
                    return seed
    return None


@pytest.mark.parametrize("fault", BROKEN)
def test_it_is_caught(fault, monkeypatch):
    patches, complaint, first = BROKEN[fault]
    for patch in patches:
        monkeypatch.setattr(*patch)
    assert catching_seed(complaint, first) in range(200)


def test_an_engine_whose_evictions_never_stop_is_caught(monkeypatch):
    watch(circle())
    monkeypatch.setattr(planner, "outranks", lambda *_: True)
    # These catch it too, if they happen to look in the middle of a round.
    for check in ("check_owners", "check_rest"):
        monkeypatch.setattr(judge.Judge, check, nothing)
    with pytest.raises(AssertionError, match="promise 6"):
        watch(circle())
