"""The running totals, checked against a plain count of the pods."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from quotagate.engine.accounts import Account
from quotagate.engine.amounts import NOTHING, add_to
from quotagate.engine.fleet import footprint
from quotagate.engine.state import State
from quotagate.engine.tree import Quota

_Sums = defaultdict[tuple[Quota, str], dict[str, int]]


def differences(state: State) -> Iterator[str]:
    """Describes each total that is off."""
    sums: _Sums = defaultdict(dict)
    seats: Counter[tuple[str, str, bool]] = Counter()
    for entry in state.ledger.entries.values():
        if charge := entry.charge:
            for tally in charge.tallies:
                add_to(sums[charge.quota, tally], charge.amounts)
        if entry.is_admitted != bool(charge and "used" in charge.tallies):
            yield f"pod {entry.pod.key} is not charged as its state requires"
        if seat := entry.seat:
            for resource, amount in footprint(seat.requests).items():
                seats[seat.node, resource, False] += amount
                seats[seat.node, resource, True] += 0 if seat.leaving else amount
    for hold in state.holds.claims:
        for quota, tally, amounts in hold.charges if hold.firm else ():
            add_to(sums[quota, tally], amounts)
        for node, need in hold.seats if hold.firm else ():
            seats.update({(node, resource, True): amount for resource, amount in need.items()})
    for quota in state.tree.quotas.values():
        yield from _check_quota(quota, sums)
    for root in state.tree.roots.values():
        for account in root.accounts.values():
            yield from _check_account(account, {})
    for name, room in state.fleet.rooms.items():
        for later, free in ((False, room.now), (True, room.later)):
            for resource, booked in free.items():
                counted = room.allocatable.get(resource, 0) - seats[name, resource, later]
                yield from _compare(f"free {resource} of node {name}", booked, counted)


def _check_quota(quota: Quota, sums: _Sums) -> Iterator[str]:
    for tally, booked in quota.own.items():
        counted = sums.get((quota, tally), NOTHING)
        for resource in {*booked, *counted}:
            subject = f"own {tally} {resource} of quota {quota.name}"
            yield from _compare(subject, booked.get(resource, 0), counted.get(resource, 0))
    for resource, account in quota.accounts.items():
        yield from _check_account(account, {t: a.get(resource, 0) for t, a in quota.own.items()})


def _check_account(account: Account, own: Mapping[str, int]) -> Iterator[str]:
    below = account.children
    used = own.get("used", 0)
    staying = used - own.get("leaving", 0) + own.get("held", 0)
    counted = {
        "demand": own.get("demand", 0) + sum(min(child.request, child.max) for child in below),
        "used": used + sum(child.used for child in below),
        "staying": staying + sum(child.staying for child in below),
        "now": used + sum(max(child.now, child.kept) for child in below),
        "later": staying + sum(max(child.later, child.kept) for child in below),
        "lapsed": own.get("lapsed", 0) + sum(child.lapsed for child in below if child.lends),
        "children_min": sum(child.min for child in below),
        "children_claim": sum(max(child.want, child.guaranteed) for child in below),
    }
    for tally in ("going", "pinned_demand", "pinned_used", "pinned_held"):
        counted[tally] = own.get(tally, 0) + sum(getattr(child, tally) for child in below)
    for name, amount in counted.items():
        subject = f"{name} {account.resource} of {account.quota or 'the root'}"
        yield from _compare(subject, getattr(account, name), amount)


def _compare(subject: str, booked: int, counted: int) -> Iterator[str]:
    if booked != counted:
        yield f"{subject} is {booked} in the books and {counted} by count"
