"""What a plan takes from the books before it has evicted anybody.

Its victims may yet be spared, so they stay on the books. The plan holds only what its workload
needs beyond them: 8 GPUs with victims of 6 hold 2. The other 6 are its *credit*. With victims of
10 it holds nothing, and the *surplus* of 2 is free for nobody but those that join the plan.

So dropping a plan never takes room from anybody else.
"""

from collections.abc import Iterable
from typing import NamedTuple

from quotagate.engine.cache.accounts import Account, ByAccount, summed_upward
from quotagate.engine.cache.nodes import NodeInfo, Nodes, footprint
from quotagate.engine.cache.pods import PodRecord, State, Workload, charge_of
from quotagate.engine.model.amounts import Amount, add_to

OnNodes = dict[NodeInfo, dict[str, Amount]]


class Credit(NamedTuple):
    # Each amount stands at the lowest level that the workload shares with that victim.
    charge: ByAccount
    nodes: OnNodes
    # At every level: what is held beyond the credit, and what the plan takes out of that subtree.
    pledged: ByAccount
    losing: ByAccount

    def book(self, nodes: Nodes, sign: int) -> None:
        for account, amount in self.charge.items():
            account.add_credit(sign * amount)
        for info, amounts in self.nodes.items():
            nodes.add_credit(info, amounts, sign)
        for account, amount in self.pledged.items():
            account.pledged += sign * amount
        for account, amount in self.losing.items():
            account.losing += sign * amount


class Freed:
    """What a plan's victims would free, less the credit that has been drawn on it."""

    def __init__(self, nodes: Nodes, victims: Workload, *, are_moved: bool) -> None:
        self._nodes = nodes
        staying = [r for r in victims if r.state <= State.BOUND and not r.is_terminating]
        self.charge = {} if are_moved else charge_of(staying)
        self.nodes = self._on_nodes(record for record in staying if not record.nomination)
        # The first credit carries this, since it is that of the plan itself.
        self._losing = summed_upward(self.charge)
        # What has been drawn, at the levels that it passes before its credit counts.
        self.drawn_through: ByAccount = {}

    def __bool__(self) -> bool:
        on_nodes = (n for free in self.nodes.values() for name, n in free.items() if name != "pods")
        return any(self.charge.values()) or any(on_nodes)

    def draw(self, workload: Workload, booked: Credit | None) -> Credit:
        """`booked` is the credit that the books have for it now."""
        # Pods that are released are charged already, and lack only nodes.
        asked = charge_of(record for record in workload if record.state is State.HELD)
        pledged, needed = summed_upward(asked), _beyond_kept(asked, booked)
        losing, self._losing = self._losing, {}
        charge: ByAccount = {}
        for victim_account, shared in self._nearest_first(needed):
            amount = min(self._passed_up(victim_account, shared), needed[shared])
            if amount <= 0:
                continue
            self.charge[victim_account] -= amount
            charge[shared] = charge.get(shared, 0) + amount
            for level in victim_account.levels[: victim_account.levels.index(shared)]:
                self.drawn_through[level] = self.drawn_through.get(level, 0) + amount
            for level in shared.levels:
                needed[level] -= amount
                pledged[level] -= amount
                losing[level] = losing.get(level, 0) - amount
        return Credit(charge, self._draw_on_nodes(workload), pledged, losing)

    def _nearest_first(self, needed: ByAccount) -> list[tuple[Account, Account]]:
        """Each victim's account, with the lowest level that it shares with the workload."""
        pairs = [
            (account, shared)
            for account in self.charge
            if (shared := next(filter(needed.__contains__, account.levels), None))
        ]
        return sorted(pairs, key=lambda pair: -len(pair[1].levels))

    def _passed_up(self, account: Account, shared: Account) -> Amount:
        """What falls below the part that a quota keeps is freed for nobody else."""
        amount = self.charge[account]
        for level in account.levels[: account.levels.index(shared)]:
            if level.kept:
                amount = min(amount, level.later - self.drawn_through.get(level, 0) - level.kept)
        return amount

    def _draw_on_nodes(self, workload: Workload) -> OnNodes:
        drawn: OnNodes = {}
        for info, need in self._on_nodes(workload).items():
            if free := self.nodes.get(info):
                drawn[info] = {name: min(n, free[name]) for name, n in need.items() if name in free}
                add_to(free, drawn[info], -1)
        return drawn

    def _on_nodes(self, records: Iterable[PodRecord]) -> OnNodes:
        taken: OnNodes = {}
        for slot in filter(None, (record.slot for record in records)):
            add_to(taken.setdefault(self._nodes.by_name[slot.node], {}), footprint(slot.requests))
        return taken


def _beyond_kept(held: ByAccount, booked: Credit | None) -> ByAccount:
    """What it adds at each level. Room that a quota keeps is counted above it in any case."""
    added: ByAccount = {}
    credited = summed_upward(booked.charge) if booked else {}
    for account, amount in held.items():
        for level in account.levels:
            added[level] = added.get(level, 0) + amount
            if level.kept:
                amount = min(amount, max(level.later + credited.get(level, 0) - level.kept, 0))
    return added
