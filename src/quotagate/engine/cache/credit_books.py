"""Keeps each nomination's credit on the books as its pods and victims change."""

from collections.abc import Callable, Hashable

from quotagate.engine.cache.credit import Freed
from quotagate.engine.cache.nodes import Nodes
from quotagate.engine.cache.reservations import Nomination, Reservations
from quotagate.engine.cache.tree import Tree


class CreditBooks:
    def __init__(
        self, table: Reservations, tree: Tree, nodes: Nodes, signal: Callable[[Hashable], None]
    ) -> None:
        self._table = table
        self._tree = tree
        self._nodes = nodes
        self._signal = signal

    def open(self, nomination: Nomination) -> None:
        if nomination.joined:
            self._draw(nomination)
        else:
            self._book(nomination)

    def close(self, nomination: Nomination) -> None:
        self._take_back(nomination)
        self._table.with_surplus.pop(nomination, None)
        self._table.to_rebook.pop(nomination, None)
        if nomination.joined:
            self._table.to_rebook[nomination.joined] = None

    def rebook(self) -> None:
        """A gang's victims end one by one, so their plan is booked again only when it is needed."""
        for plan in list(self._table.to_rebook):
            self._book(plan)

    def take_all_back(self) -> None:
        """Before the accounts are replaced."""
        for _, _, nomination in self._table.nominations:
            self._take_back(nomination)
            self._table.to_rebook[nomination.plan] = None

    def _book(self, plan: Nomination) -> None:
        self._table.to_rebook.pop(plan, None)
        victims = plan.victims if plan.is_planned else ()
        plan.surplus = Freed(self._nodes, victims, are_moved=bool(plan.moves))
        for each in (plan, *plan.joiners):
            self._draw(each)

    def _draw(self, nomination: Nomination) -> None:
        plan = nomination.plan
        assert plan.surplus is not None
        credit = plan.surplus.draw(nomination.workload, nomination.credit)
        if credit != nomination.credit:
            self._take_back(nomination)
            nomination.credit = credit
            self._post(nomination, 1)
        if plan.surplus and not plan.moves:
            self._table.with_surplus[plan] = None
        else:
            self._table.with_surplus.pop(plan, None)

    def _take_back(self, nomination: Nomination) -> None:
        self._post(nomination, -1)
        nomination.credit = None

    def _post(self, nomination: Nomination, sign: int) -> None:
        if nomination.credit is None:
            return
        nomination.credit.book(self._nodes, sign)
        for each in dict.fromkeys((nomination, nomination.plan)):
            each.bookings += 1
            self._signal(each)
        for record in nomination.workload:
            self._tree.touch(record.quota)
