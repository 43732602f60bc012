"""Before a window opens, placeholders wait for the idle part of what its quota keeps.

They are nominated like any workload, so the loans are called in under the usual rules. Devices are
asked for as whole nodes, which then stay reserved. If that many nodes cannot be cleared, half as
many are tried, and in the end only the amount.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord, State, Workload
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.fit.verdict import Assignment
from quotagate.engine.model.amounts import FLAVOR_PREFIX, NOTHING, Amount, is_device
from quotagate.engine.model.objects import Pod
from quotagate.engine.model.selectors import Placement, Requirement, Toleration

# One search places no more. The rest of a larger window is kept as an amount.
_MOST_NODES = 128
_NUMBERS = count()
# Kubernetes puts these taints on nodes that are cordoned or unwell.
_UNWELL = "node.kubernetes.io/"


class _Call(NamedTuple):
    """For one resource or flavor of one quota."""

    idle: Amount
    most_nodes: int
    # The whole nodes come first, and then the rest as an amount.
    placeholders: Workload


class Windows:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._calls: dict[Quota, dict[str, _Call]] = {}

    def terms_changed(self, quotas: Iterable[Quota]) -> None:
        for quota in quotas:
            if quota.terms.calls_in_loans or quota in self._calls:
                self._call_in_loans(quota, anew=True)
        self._release_spare_nodes()

    def usage_changed(self, quotas: Iterable[Quota]) -> None:
        if self._calls:
            for quota in [quota for quota in quotas if quota in self._calls]:
                self._call_in_loans(quota, anew=False)
        self._release_spare_nodes()

    def workload_of(self, placeholder: PodRecord) -> Workload:
        calls = self._calls.get(placeholder.quota, {}).values()
        return next((each.placeholders for each in calls if placeholder in each.placeholders), ())

    def reserve(self, assignment: Assignment) -> None:
        """The loans are back. What its quota keeps stays free by itself, but not whole."""
        cache, request = self._cache, assignment.request
        key = self._key_of(request.first)
        del self._calls[request.quota][key]
        for record in request.workload:
            cache.remove(record)
        if assignment.nodes:
            resource = cache.tree.flavored.get(key, key)
            cache.window_nodes.add(request.quota, key, resource, assignment.nodes)
            self._note_nodes()

    def ask_for_less(self, placeholder: PodRecord) -> bool:
        """No plan clears its nodes. False if it asks for none."""
        quota, key = placeholder.quota, self._key_of(placeholder)
        call = self._calls[quota][key]
        if nodes := sum(bool(each.pod.requests) for each in call.placeholders):
            self._remove(call)
            self._calls[quota][key] = self._call(quota, key, call.idle, nodes // 2)
        return bool(nodes)

    def _key_of(self, placeholder: PodRecord) -> str:
        calls = self._calls[placeholder.quota].items()
        return next(key for key, call in calls if placeholder in call.placeholders)

    def _call_in_loans(self, quota: Quota, *, anew: bool) -> None:
        """Once its room was free, a call comes back only with new terms."""
        cache, old = self._cache, self._calls.pop(quota, {})
        cache.tree.settle()
        new = {}
        for key, account in quota.accounts.items() if self._calls_in_loans(quota) else ():
            call = old.get(key)
            idle = _idle(account, call)
            if idle > 0 and call and call.idle == idle:
                new[key] = old.pop(key)
            elif idle > 0 and (anew or call):
                new[key] = self._call(quota, key, idle, call.most_nodes if call else _MOST_NODES)
        for call in old.values():
            self._remove(call)
        if new:
            self._calls[quota] = new

    def _calls_in_loans(self, quota: Quota) -> bool:
        return quota.terms.calls_in_loans and self._cache.tree.quotas.get(quota.name) is quota

    def _call(self, quota: Quota, key: str, idle: Amount, most_nodes: int) -> _Call:
        name = f"{key} that quota {quota.name} keeps"
        pod = Pod("", "", name, NOTHING, NOTHING, quota=quota.name)
        pods, rest = [], idle
        if most_nodes and (whole := self._whole_node(quota, key, pod)):
            (size,) = whole.requests.values()
            lacking = idle - sum(self._free_on_reserved_nodes(quota, key).values())
            pods = [whole] * min(int(max(lacking, 0) // size), most_nodes)
            rest -= size * len(pods)
        pods += [pod._replace(charge={key: rest})] if rest else []
        numbered = (each._replace(uid=f"loan-{next(_NUMBERS)}") for each in pods)
        placeholders = tuple(self._cache.add_placeholder(each, quota) for each in numbered)
        return _Call(idle, most_nodes, placeholders)

    def _whole_node(self, quota: Quota, key: str, pod: Pod) -> Pod | None:
        """A pod that takes all the devices of the most common kind of node that it may use."""
        cache, named = self._cache, quota.terms.min
        resource = cache.tree.flavored.get(key, key)
        has_flavors = any(cache.tree.flavored.get(each) == key for each in named)
        if not (cache.policy.check_nodes and key in named and is_device(resource)):
            return None
        if has_flavors:
            return None
        flavor = cache.flavors.by_name.get(key.removeprefix(FLAVOR_PREFIX))
        labels = flavor.node_labels if flavor and key != resource else ()
        keys = sorted(each for each in cache.nodes.taint_keys if not each.startswith(_UNWELL))
        placement = Placement(
            tuple(Requirement(label, "In", (value,)) for label, value in labels),
            tolerations=tuple(Toleration(each, "Exists") for each in keys),
        )
        usable, pool = cache.nodes.allowed(placement), cache.tree.pool_of(quota)
        usable &= cache.nodes.selected(pool.pool_nodes or ()) if pool else usable
        # A node of slices has no whole cards to reserve.
        usable &= ~sum(nodes for sharing, nodes in cache.nodes.sharing.items() if sharing.slices)
        devices: Counter[Amount] = Counter()
        for size, nodes in cache.nodes.sizes():
            devices[size.get(resource, 0)] += (
                int(size.get(resource, 0)) * (nodes & usable).bit_count()
            )
        if not (common := (+devices).most_common(1)):
            return None
        whole = {resource: common[0][0]}
        return pod._replace(requests=whole, charge=whole, placement=placement)

    def _free_on_reserved_nodes(self, quota: Quota, key: str) -> dict[PodRecord, Amount]:
        """By the placeholder of each."""
        nodes, room = self._cache.nodes, self._cache.window_nodes.rooms.get((quota, key))
        infos = {r: nodes.by_name.get(name or "") for r, name in room.nodes.items()} if room else {}
        return {
            record: info.later.get(room.resource, 0)
            for record, info in infos.items()
            if room and info and info.bit & nodes.allowed(record.pod.placement)
        }

    def _release_spare_nodes(self) -> None:
        """The reserved nodes never have more free than the quota keeps idle."""
        cache = self._cache
        for (quota, key), room in list(cache.window_nodes.rooms.items()):
            account = quota.accounts.get(key) if self._calls_in_loans(quota) else None
            free = self._free_on_reserved_nodes(quota, key) if account and account.kept else {}
            spare = [record for record in room.nodes if record not in free]
            idle = _idle(account, self._calls.get(quota, {}).get(key)) if account else 0
            excess = sum(free.values()) - max(idle, 0)
            for record in sorted(filter(free.get, free), key=free.__getitem__):
                if excess > 0:
                    spare.append(record)
                    excess -= free[record]
            if spare:
                cache.window_nodes.release(quota, key, spare)
                self._note_nodes()

    def _note_nodes(self) -> None:
        """Other pods may now use other nodes than before."""
        self._cache.changes.layout = True
        self._cache.signal(self._cache.reservations)

    def _remove(self, call: _Call) -> None:
        for record in filter(self._cache.ledger.has, call.placeholders):
            self._cache.remove(record)


def _idle(account: Account, call: _Call | None) -> Amount:
    """Not counting what is held for the placeholders themselves."""
    held: Amount = 0
    first = call.placeholders[0] if call else None
    if call and first and first.nomination and first.state is State.HELD:
        credit = first.nomination.credit
        held = credit.pledged.get(account, 0) if credit else call.idle
    return account.kept - account.staying + held
