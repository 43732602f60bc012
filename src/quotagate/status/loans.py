"""Who borrows, and whose idle min they are using."""

from typing import NamedTuple

from quotagate.engine.model.amounts import NOTHING, Amounts, add_to
from quotagate.engine.model.decisions import Figures
from quotagate.engine.model.objects import QuotaSpec
from quotagate.engine.model.terms import Terms


class Use(NamedTuple):
    """How a quota stands to the min that it has at the moment."""

    borrowed: Amounts
    lendable: Amounts

    @classmethod
    def of(cls, figures: Figures, terms: Terms) -> "Use":
        borrowed, lendable = {}, {}
        for name, used in figures.used.items():
            idle = terms.min.get(name, figures.spec.min.get(name, 0)) - used
            most = terms.lending_limit.get(name, idle) if figures.spec.lend else 0
            borrowed[name], lendable[name] = max(-idle, 0), max(min(idle, most), 0)
        return cls(borrowed, lendable)


def family_of(top: QuotaSpec) -> str:
    """Quotas at the top lend to each other only within one tree."""
    return "" if top.pool_capacity is None else top.tree


class Lending:
    """Among one parent's children. Borrowing is put down to idle mins first, in proportion."""

    def __init__(self, parent_borrows: Amounts = NOTHING, parent_lends: Amounts = NOTHING) -> None:
        self._idle: dict[str, int] = {}
        self._taken = dict(parent_lends)
        add_to(self._taken, parent_borrows, -1)

    def add(self, child: Use) -> None:
        add_to(self._idle, child.lendable)
        add_to(self._taken, child.borrowed)

    def lent(self, child: Use) -> Amounts:
        """Once every child has been added."""
        return {
            name: idle and min(idle, idle * max(self._taken[name], 0) // self._idle[name])
            for name, idle in child.lendable.items()
        }
