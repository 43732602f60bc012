"""The one function from time and usage to each quota's terms."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple

from quotagate.common.steps import Steps
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import FLAVOR_PREFIX, NOTHING, Amount, Amounts, add_to
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.objects import DEFAULT_QUOTA, RESERVED_QUOTAS, SYSTEM_QUOTA, QuotaSpec
from quotagate.engine.model.policy import BEFORE_WINDOW, Policy
from quotagate.engine.model.terms import ComingWindow, Terms
from quotagate.engine.model.wording import Private, instant
from quotagate.policies.budgets import allowance_of, balance_at, spent_wait
from quotagate.policies.fairness import changed_weights
from quotagate.policies.families import ancestry, families_of
from quotagate.policies.mins import Mins, changed_mins
from quotagate.policies.model import Balance, Opening, QuotaPolicy, Ruling, Usage
from quotagate.policies.windows import next_span

Rulings = dict[str, Ruling]

# What evicted pods get to shut down in before a window opens.
SHUTDOWN_SECONDS = 300
_CHANGES_AT_ONCE = 200
_NO_RULING = Ruling()


class Facts(NamedTuple):
    quotas: Mapping[str, QuotaSpec]
    # What the top of each tree divides.
    capacity: Callable[[str], Amounts]
    settings: Policy
    # The resource behind each flavor's key.
    flavored: Mapping[str, str] = MappingProxyType({})

    @classmethod
    def of(cls, engine: Engine) -> "Facts":
        flavored = {flavor.key: flavor.resource for flavor in engine.flavors.values()}
        return cls(dict(engine.quotas), cache(partial(room, engine)), engine.policy, flavored)


def room(engine: Engine, tree: str) -> Amounts:
    """The tree's capacity, without what pods outside every quota hold."""
    left = dict(engine.capacity(tree))
    if not tree:
        for outside in (DEFAULT_QUOTA, SYSTEM_QUOTA):
            add_to(left, engine.own_used(outside), -1)
    return left


def rule(now: float, facts: Facts, policies: Iterable[QuotaPolicy], usage: Usage) -> Steps[Rulings]:
    """A ruling for each quota that has terms. The caller may pause wherever it yields."""
    in_force, longest_protection = {}, facts.settings.min_run_time
    for policy in policies:
        if applies(policy, facts.quotas.get(policy.name)):
            in_force[policy.name] = policy
            longest_protection = max(longest_protection, policy.min_run_time or 0)
        yield
    rulings: Rulings = {}
    wanted: dict[str, Amounts] = {}
    for name, policy in in_force.items():
        delay = _reclaim_delay(name, facts, in_force) if policy.windows else 0
        by_deadline = (facts.settings.reclaim_deadline or 0) + BEFORE_WINDOW
        lead_time = longest_protection + max(delay + SHUTDOWN_SECONDS, by_deadline)
        rulings[name] = _own_ruling(now, facts, policy, usage, lead_time)
        if rulings[name].terms.min:
            wanted[name] = rulings[name].terms.min
        yield
    if not wanted and not usage.weights:
        return rulings
    families = yield from families_of(facts.quotas.values())
    mins: Mins = {}
    if wanted:
        mins = yield from changed_mins(families, wanted, facts.capacity, facts.flavored)
    weights = yield from changed_weights(families, usage.weights)
    for name in mins.keys() | weights.keys():
        ruling, weight = rulings.get(name, _NO_RULING), weights.get(name, NOTHING)
        terms = ruling.terms._replace(min=mins.get(name, NOTHING), weight=weight)
        percents = {r: n for r, n in usage.weights.get(name, NOTHING).items() if r in weight}
        rulings[name] = ruling._replace(terms=terms, weights=percents)
        yield
    return rulings


def enforce(
    engine: Engine, rulings: Rulings, before: Iterable[str] = (), origin: float = 0
) -> Steps[None]:
    """Tell the engine, whose time 0 is that date. `before` had a ruling last time."""
    changes = 0
    for name in chain((name for name in before if name not in rulings), rulings):
        terms = rulings.get(name, _NO_RULING).terms
        if origin and (coming := terms.coming):
            terms = terms._replace(coming=coming._replace(opens_at=coming.opens_at - origin))
        if terms != engine.terms(name):
            engine.set_terms(name, terms)
            if (changes := changes + 1) % _CHANGES_AT_ONCE == 0:
                engine.take_in()
        yield


def applies(policy: QuotaPolicy, spec: QuotaSpec | None) -> bool:
    """A policy in another namespace does not: others may be able to write there."""
    return bool(spec and spec.namespace == policy.namespace and spec.name not in RESERVED_QUOTAS)


def _own_ruling(
    now: float, facts: Facts, policy: QuotaPolicy, usage: Usage, lead_time: float
) -> Ruling:
    spec = facts.quotas[policy.name]
    in_windows = (name for each in policy.windows for name in each.min)
    terms = Terms(
        window_flavors=frozenset(name for name in in_windows if name.startswith(FLAVOR_PREFIX)),
        lending_limit=policy.lending_limit,
        members_by=policy.members_by,
        member_max=policy.member_max,
        max_run_time=policy.max_run_time,
        reclaim_delay=policy.reclaim_delay,
        min_run_time=policy.min_run_time,
        keep_budgets=policy.keep_budgets,
        priority=policy.priority,
    )
    balance = policy.budget and balance_at(policy.budget, usage.spent.get(spec.name), now)
    openings = _openings(now, policy, lead_time)
    terms = _with_windows(_with_stops(terms, policy, balance), now, spec, openings, facts.flavored)
    moments = [moment for each in openings for moment in (each.prepared, *each.span)]
    moments += [balance.period.end] if balance else []
    until = min((moment for moment in moments if moment > now), default=math.inf)
    return Ruling(terms, policy, balance, openings, until=until)


def _with_stops(terms: Terms, policy: QuotaPolicy, balance: Balance | None) -> Terms:
    if policy.state != "Open":
        drain = policy.state == "Draining"
        text = f"quota {policy.name} is {policy.state.lower()}, so it starts nothing"
        its_policy = Private(policy.namespace, f"QuotaPolicy {policy.key}", "QuotaPolicy")
        if policy.tree:
            its_policy = Private(policy.namespace, f"policy in QuotaTree {policy.tree}", "policy")
        advice = ("an admin can set the state of its ", its_policy, " to Open")
        stop = Wait(Reason.DRAINING if drain else Reason.PAUSED, text, advice=advice)
        return terms._replace(stop=stop, drain=drain)
    if balance is None:
        return terms
    terms = terms._replace(allowance=allowance_of(policy.name, balance))
    if not balance.spent:
        return terms
    wait = spent_wait(policy.name, balance)
    terms = terms._replace(stopped_resources=frozenset(balance.spent))
    if balance.budget.stops_all:
        return terms._replace(stop=wait)
    return terms._replace(stop_borrowing=wait)


def _openings(now: float, policy: QuotaPolicy, lead_time: float) -> tuple[Opening, ...]:
    found = [
        Opening(each, span, span.start - (lead_time if each.lead_time is None else each.lead_time))
        for each in policy.windows
        if (span := next_span(each, now))
    ]
    return tuple(sorted(found, key=lambda opening: opening.span))


def _with_windows(
    terms: Terms,
    now: float,
    spec: QuotaSpec,
    openings: Iterable[Opening],
    flavored: Mapping[str, str],
) -> Terms:
    """A window that lowers a min needs no preparing, and keeps no room empty."""
    wanted: dict[str, Amount] = {}
    kept: dict[str, Amount] = {}
    for window, span, prepared in openings:
        amounts = up_to_max(window.min, spec, flavored)
        raised = {name: n for name, n in amounts.items() if n >= spec.min.get(name, 0)}
        if raised and now < span.start and terms.coming is None:
            terms = terms._replace(coming=ComingWindow(span.start, raised, instant(span.start)))
        for name, amount in amounts.items():
            raises = name in raised
            if now >= (prepared if raises else span.start):
                wanted[name] = max(wanted.get(name, 0), amount)
                kept |= {name: 0} if raises else {}
    if not wanted:
        return terms
    limit = {**terms.lending_limit, **kept}
    return terms._replace(min=wanted, lending_limit=limit, calls_in_loans=bool(kept))


def up_to_max(mins: Amounts, spec: QuotaSpec, flavored: Mapping[str, str]) -> Amounts:
    """What a quota can use of them. The max of a flavor's resource holds for the flavor too."""
    return {
        name: min(n, spec.max.get(name, n), spec.max.get(flavored.get(name, name), n))
        for name, n in mins.items()
    }


def _reclaim_delay(name: str, facts: Facts, policies: Mapping[str, QuotaPolicy]) -> float:
    for spec in ancestry(name, facts.quotas.get):
        if (policy := policies.get(spec.name)) and policy.reclaim_delay is not None:
            return policy.reclaim_delay
    return facts.settings.reclaim_delay
