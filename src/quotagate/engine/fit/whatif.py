"""The what-if: the books as they would be if some pods went and others came. It changes nothing."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

from quotagate.engine.cache.accounts import Account, ByAccount, summed_upward
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.credit import Credit, Freed
from quotagate.engine.cache.nodes import NodeInfo, NodeSet, fits, footprint
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.reservations import Nomination, Overlay
from quotagate.engine.model.amounts import NOTHING, Amount, Amounts, add_to


class Load:
    """What some pods take from quotas and from nodes."""

    __slots__ = ("_held_nodes", "_nodes", "charge", "overdue", "records")

    def __init__(self, records: Iterable[PodRecord], *, held_nodes: bool = True) -> None:
        self.records = tuple(records)
        self.charge: ByAccount = {}
        # The part of the charge that the capacity no longer counts.
        self.overdue: ByAccount = {}
        self._held_nodes = held_nodes
        self._nodes: dict[str, dict[str, Amount]] | None = None
        for record in self.records:
            record.quota.add_own(self.charge, record.amounts)
            if record.state is State.OVERDUE:
                record.quota.add_own(self.overdue, record.amounts)

    @property
    def nodes(self) -> dict[str, dict[str, Amount]]:
        if self._nodes is None:
            self._nodes = {}
            for record in self.records:
                if (slot := record.slot) and (self._held_nodes or not record.nomination):
                    add_to(self._nodes.setdefault(slot.node, {}), footprint(slot.requests))
        return self._nodes


class WhatIf(Overlay):
    """It looks ahead, to when terminating pods have gone and nominated ones have started."""

    def __init__(self, cache: Cache, *under: Overlay) -> None:
        super().__init__()
        self.cache = cache
        self._under = under
        # The holds for starving workloads. They alone take room now as well as later.
        self.holds = [layer for layer in under if not isinstance(layer, WhatIf)] if under else []
        # Pods that are taken away, leaving pods that stay after all, and pods put on nodes.
        self.gone: dict[PodRecord, None] = {}
        self.back: dict[PodRecord, None] = {}
        self.placed: dict[PodRecord, str] = {}
        self.pods_on: dict[str, dict[PodRecord, None]] = {}
        # Whatever was worked out from the pods above, until they change.
        self.derived: dict[Hashable, Any] = {}
        self._placed_on: dict[str, dict[str, Amount]] = {}
        # The plans that are lifted: what they had pledged, and what their victims were losing.
        self._unpledged: ByAccount = {}
        self._spared: ByAccount = {}
        # What pods that came or went add to each level's `overdue`.
        self._overdue: ByAccount = {}

    @property
    def layers(self) -> tuple[Overlay, ...]:
        """Not stored: a view that held itself would be left to the garbage collector."""
        return (self, *self._under)

    def under(self, *overlays: Overlay) -> "WhatIf":
        """A copy, with more room taken."""
        view = WhatIf(self.cache, self, *self._under, *overlays)
        view.gone, view.back = dict(self.gone), dict(self.back)
        return view

    def remove(self, load: Load) -> None:
        self._post(load, -1)
        for record in load.records:
            if self.back.pop(record, True) is True:
                self.gone[record] = None

    def restore(self, load: Load) -> None:
        self._post(load, 1)
        for record in load.records:
            if self.gone.pop(record, True) is True:
                self.back[record] = None

    def refund(self, load: Load) -> None:
        """Its pods keep their nodes."""
        self._post_charge(load.charge, -1, {})

    def unhold(self, *nominations: Nomination) -> None:
        """Without their pods. A plan's credit stays, for a look at whether its pods still fit."""
        gated: list[PodRecord] = []
        for nomination in nominations:
            if nomination.workload[0].is_admitted:
                load = Load(nomination.workload)
                load.charge, load.overdue = {}, {}
                self.remove(load)
            else:
                gated += nomination.workload
        if gated:
            self.remove(Load(gated))

    def lift(self, *nominations: Nomination) -> None:
        """As if they had never been made, nor those that have joined them."""
        lifted = dict.fromkeys(each for plan in nominations for each in (plan, *plan.joiners))
        self.unhold(*lifted)
        for credit in filter(None, (each.credit for each in lifted)):
            self._post_room(credit, 1)
            _add(self._unpledged, credit.pledged)
            _add(self._spared, credit.losing)

    def use_surplus(self, plan: Nomination) -> None:
        """As if its victims had gone."""
        if plan.is_planned and plan.surplus is not None:
            for level, amount in plan.surplus.drawn_through.items():
                self.usage[level] = self.usage.get(level, 0) - amount
                self.levels[level] = self.levels.get(level, 0) - amount
            self._post_room(plan.surplus, -1)
            self.gone.update(dict.fromkeys(plan.victims))

    def use_surplus_charge(self, plan: Nomination) -> None:
        """As if its victims had gone from the quotas, and not from their nodes."""
        if plan.is_planned and plan.surplus is not None:
            self._post_charge(plan.surplus.charge, -1, {})

    def take_as_much(self, other: "WhatIf", back: Load) -> None:
        """With those pods back, take at least what the other view does, wherever they are."""
        self.back.update(dict.fromkeys(back.records))
        for level in (level for account in back.charge for level in account.levels):
            self.levels[level] = max(self.levels.get(level, 0), other.levels[level])
            self.usage[level] = max(self.usage.get(level, 0), other.usage[level])
        for node in back.nodes.keys() & other.nodes.keys():
            taken = self.nodes.setdefault(node, {})
            for resource in back.nodes[node]:
                taken[resource] = max(taken.get(resource, 0), other.nodes[node][resource])

    def place(self, record: PodRecord, node: str, need: Amounts) -> None:
        self.placed[record] = node
        self.pods_on.setdefault(node, {})[record] = None
        self.derived.clear()
        add_to(self._placed_on.setdefault(node, {}), need)
        add_to(self.nodes.setdefault(node, {}), need)

    def unplace(self, record: PodRecord, need: Amounts) -> None:
        node = self.placed.pop(record)
        del self.pods_on[node][record]
        self.derived.clear()
        add_to(self._placed_on[node], need, -1)
        add_to(self.nodes[node], need, -1)

    def usage_of(self, account: Account) -> Amount:
        usage = account.staying + self.usage.get(account, 0)
        for layer in self._under:
            usage += layer.usage.get(account, 0)
        return usage

    def certain_usage_of(self, account: Account, *, after_plans: bool) -> Amount:
        """With no nominated pod. `after_plans`: and without what plans take from it.

        What the quotas under it keep idle counts, since nobody else may have that either.
        """
        usage = self._without_plans(account, after_plans)
        if account.children and self.cache.tree.keeps_any:
            usage += self._kept_idle_under(account, after_plans)
        return usage

    def _without_plans(self, account: Account, after_plans: bool) -> Amount:
        usage = self.usage_of(account)
        if account.pledged or account.losing:
            views = [layer for layer in self.layers if isinstance(layer, WhatIf)]
            usage -= account.pledged - sum(view._unpledged.get(account, 0) for view in views)
            if after_plans:
                usage -= account.losing - sum(view._spared.get(account, 0) for view in views)
        return usage

    def _kept_idle_under(self, level: Account, after_plans: bool) -> Amount:
        idle = self._later(level) - level.staying - self.change_of(level)
        if not (level.pledged or level.losing or level.credit):
            return idle
        for child in level.children:
            if child.pledged or child.losing or child.credit:
                # The books have what is idle beside its nominated pods and its planned victims.
                idle -= max(self._later(child), child.kept) - child.staying - self.change_of(child)
                under = self._kept_idle_under(child, after_plans)
                idle += max(under, child.kept - self._without_plans(child, after_plans))
        return idle

    def overdue_of(self, account: Account, *, after_plans: bool) -> Amount:
        """The part of `certain_usage_of` that has long had no node."""
        if not account.overdue:
            return 0
        views = (layer for layer in self.layers if isinstance(layer, WhatIf))
        overdue = account.overdue + sum(view._overdue.get(account, 0) for view in views)
        if after_plans and account.losing:
            lifted = {record.nomination for record in self.gone}
            plans = ((record, record.victim_of) for record in self.cache.unplaced)
            lost = Load(r for r, plan in plans if plan and plan not in lifted)
            overdue -= summed_upward(lost.overdue).get(account, 0)
        return max(overdue, 0)

    def usage_in_the_end(self, account: Account) -> Amount:
        """With no hold, and without the slow pods that a view of an earlier time has put back."""
        views = (layer for layer in self.layers if isinstance(layer, WhatIf) and not layer.back)
        return account.staying + sum(view.usage.get(account, 0) for view in views)

    def change_of(self, account: Account) -> Amount:
        """What pods that came or went add to its usage."""
        return sum(each.usage.get(account, 0) for each in self.layers if isinstance(each, WhatIf))

    def shortfalls(self, asked: ByAccount, *, at_once: bool = False) -> ByAccount:
        """By how much each level would be overfull; negative where it has room to spare."""
        short: ByAccount = dict.fromkeys(asked, 0)
        layers = self.holds if at_once else self.layers
        for level, amount in asked.items():
            taken = level.now if at_once else level.later
            for layer in layers:
                if level in layer.levels:
                    taken += layer.levels[level]
            if level.parent is None:
                taken -= level.overdue
            elif level.kept:
                # What a quota keeps idle is out of others' reach, not its own. A hold is counted
                # at every level as it is, so it takes none of that.
                idle = level.kept - taken + sum(hold.levels.get(level, 0) for hold in self.holds)
                for above in level.levels[1:]:
                    short[above] -= max(idle, 0)
            short[level] += taken + amount - level.max + level.outside
        return short

    def lacking(self, asked: ByAccount, *, at_once: bool = False) -> ByAccount:
        """The shortfalls that keep a workload out."""
        short = self.shortfalls(asked, at_once=at_once)
        return {level: gap for level, gap in short.items() if gap > 0 and asked[level]}

    def free_on(self, info: NodeInfo) -> Amounts:
        free = info.later
        for layer in (self, *self._under):
            if taken := layer.nodes.get(info.name):
                add_to(free := dict(free), taken, -1)
        return free

    def has_room(self, info: NodeInfo, need: Amounts, *, at_once: bool) -> bool:
        if not fits(need, self.free_on(info)):
            return False
        if not at_once:
            return True
        free = info.now
        for by_node in (self._placed_on, *(hold.nodes for hold in self.holds)):
            if taken := by_node.get(info.name):
                add_to(free := dict(free), taken, -1)
        return fits(need, free)

    def worth_a_look(self, among: NodeSet, need: Amounts) -> Iterator[NodeInfo]:
        """The nodes that have room by the books, and those on which this view frees some."""
        nodes, freed = self.cache.nodes, 0
        for layer in self.layers:
            freed |= layer.freed
        return chain(nodes.each(among & freed), nodes.with_room(among & ~freed, need))

    def placed_on(self, node: str) -> Amounts:
        return self._placed_on.get(node, NOTHING)

    def _later(self, level: Account) -> Amount:
        """Without holds, which count on top of what a quota keeps."""
        views = (layer for layer in self.layers if isinstance(layer, WhatIf))
        return level.later + sum(view.levels.get(level, 0) for view in views)

    def _post(self, load: Load, sign: int) -> None:
        self._post_charge(load.charge, sign, load.overdue)
        if self.cache.policy.check_nodes:
            self._post_on_nodes(load.nodes, sign)

    def _post_room(self, room: Credit | Freed, sign: int) -> None:
        self._post_charge(room.charge, sign, {})
        self._post_on_nodes({info.name: amounts for info, amounts in room.nodes.items()}, sign)

    def _post_charge(self, charge: ByAccount, sign: int, uncounted: ByAccount) -> None:
        self.derived.clear()
        usage, levels = self.usage, self.levels
        for account, amount in charge.items():
            passed = change = sign * amount
            overdue = sign * uncounted.get(account, 0) if uncounted else 0
            for level in account.levels:
                usage[level] = usage.get(level, 0) + change
                if overdue:
                    self._overdue[level] = self._overdue.get(level, 0) + overdue
                    passed -= overdue if level.parent is None else 0
                    overdue = overdue if level.lends else 0
                levels[level] = levels.get(level, 0) + passed
                if kept := level.kept:
                    # What falls below the part that a quota keeps is freed for nobody else.
                    later = self._later(level)
                    passed = max(later, kept) - max(later - passed, kept)

    def _post_on_nodes(self, needs: dict[str, dict[str, Amount]], sign: int) -> None:
        for node, need in needs.items():
            add_to(self.nodes.setdefault(node, {}), need, sign)
        if sign < 0:
            self.freed |= self.cache.nodes.named(needs)


def _add(totals: ByAccount, amounts: ByAccount) -> None:
    for account, amount in amounts.items():
        totals[account] = totals.get(account, 0) + amount
