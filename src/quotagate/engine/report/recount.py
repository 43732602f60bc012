"""The running totals, checked against a plain count of the pods."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from quotagate.engine.cache.accounts import PLAIN_SUMS, Account, Tally
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nodes import NodeInfo, footprint
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.model.amounts import NOTHING, Amount, add_to, total


def differences(cache: Cache) -> Iterator[str | None]:
    """Describes each total that is off. Between quotas and between nodes, None offers a pause."""
    for quota in [*cache.tree.quotas.values(), *cache.tree.roots.values()]:
        if cache.tree.quotas.get(quota.name) is quota:
            yield from list(_check_own(cache, quota))
        for resource, account in list(quota.accounts.items()):
            own = {tally: amounts.get(resource, 0) for tally, amounts in quota.own.items()}
            yield from list(_check_account(account, own))
        yield None
    for info in list(cache.nodes.by_name.values()):
        yield from list(_check_node(info))
        yield None


def _check_own(cache: Cache, quota: Quota) -> Iterator[str]:
    sums: defaultdict[Tally, dict[str, Amount]] = defaultdict(dict)
    for record in cache.ledger.of_quota(quota.name):
        tallies = record.charge.tallies if record.charge else ()
        if record.is_admitted != ("used" in tallies):
            yield f"pod {record.pod.key} is not charged as its state requires"
        for tally in tallies:
            add_to(sums[tally], record.amounts)
    for tally in {*quota.own, *sums}:
        booked, counted = quota.own.get(tally, NOTHING), sums[tally]
        for resource in {*booked, *counted}:
            subject = f"own {tally} {resource} of quota {quota.name}"
            yield from _compare(subject, booked.get(resource, 0), counted.get(resource, 0))


def _check_node(info: NodeInfo) -> Iterator[str]:
    now, later = dict(info.allocatable), total([info.allocatable, info.credit])
    for record in info.pods:
        if slot := record.slot:
            add_to(now, footprint(record.requests), -slot.now)
            add_to(later, footprint(record.requests), -slot.later)
    for booked, counted in ((info.now, now), (info.later, later)):
        for resource in {*booked, *counted}:
            subject = f"free {resource} of node {info.name}"
            yield from _compare(subject, booked.get(resource, 0), counted.get(resource, 0))


def _check_account(account: Account, own: Mapping[Tally, Amount]) -> Iterator[str]:
    below = account.children
    used = own.get("used", 0)
    staying = used - own.get("terminating", 0) + own.get("held", 0) - account.credit
    counted = {
        "demand": own.get("demand", 0) + sum(min(child.request, child.max) for child in below),
        "used": used + sum(child.used for child in below),
        "staying": staying + sum(child.staying for child in below),
        "now": used + sum(max(child.now, child.kept) for child in below),
        "later": staying + sum(max(child.later, child.kept) for child in below),
        "overdue": own.get("overdue", 0) + sum(child.overdue for child in below if child.lends),
        "children_min": sum(child.min for child in below),
        "children_want": sum(max(child.want, child.guaranteed) for child in below),
    }
    for tally in PLAIN_SUMS:
        counted[tally] = own.get(tally, 0) + sum(getattr(child, tally) for child in below)
    for name, amount in counted.items():
        subject = f"{name} {account.resource} of {account.quota or 'the root'}"
        yield from _compare(subject, getattr(account, name), amount)


def _compare(subject: str, booked: Amount, counted: Amount) -> Iterator[str]:
    if booked != counted:
        yield f"{subject} is {booked} in the books and {counted} by count"
