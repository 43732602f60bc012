"""How much of its idle min a quota lends, worked out as `tree` does, without stalling the loop."""

import time
from typing import NamedTuple

from quotagate.engine.model.amounts import NOTHING, Amounts
from quotagate.engine.model.objects import QuotaSpec
from quotagate.service.tasks import Pacer
from quotagate.state.holder import Books
from quotagate.status.loans import Lending, Use, family_of

# A family is worked out again only after this many times as long as it took.
_REST = 20


class Family(NamedTuple):
    """By sibling."""

    lent: dict[str, Amounts]
    borrowed: dict[str, Amounts]
    good_until: float = 0


class Loans:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._families: dict[tuple[str | None, str], Family] = {}

    async def lent_by(self, path: tuple[str, ...]) -> Amounts:
        """By the last quota of a path from the top of the tree."""
        return (await self.family(path)).lent.get(path[-1], NOTHING)

    async def family(self, path: tuple[str, ...]) -> Family:
        """That quota and its siblings."""
        family = Family({}, {})
        for parent, name in zip((None, *path), path, strict=False):
            spec = self._books.engine.quotas.get(name)
            if spec is None:
                return Family({}, {})
            family = await self._family(spec, parent, family.lent.get(parent or "", NOTHING))
        return family

    def forget_old(self) -> None:
        """Call it before each batch of questions, whose answers then agree with each other."""
        now = time.monotonic()
        self._families = {key: f for key, f in self._families.items() if f.good_until > now}

    async def _family(self, member: QuotaSpec, parent: str | None, parent_lends: Amounts) -> Family:
        key = parent, family_of(member) if parent is None else ""
        if known := self._families.get(key):
            return known
        engine, started, pacer = self._books.engine, time.monotonic(), Pacer()
        if parent is not None and parent not in engine.quotas:
            return Family({}, {})
        lending = Lending(self._use(parent).borrowed if parent else NOTHING, parent_lends)
        uses = {}
        for name in engine.children(parent):
            spec = self._books.engine.quotas.get(name)
            if spec and (parent or family_of(spec) == key[1]):
                uses[name] = self._use(name)
                lending.add(uses[name])
            await pacer.breathe()
        lent, taken = {}, {}
        for name, use in uses.items():
            lent[name], taken[name] = lending.lent(use), use.borrowed
            await pacer.breathe()
        ended = time.monotonic()
        self._families[key] = family = Family(lent, taken, ended + _REST * (ended - started))
        return family

    def _use(self, name: str) -> Use:
        engine = self._books.engine
        return Use.of(engine.figures(name), engine.terms(name))
