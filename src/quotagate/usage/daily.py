"""A day's usage. Figures are exact: an amount times whole seconds. Days are those of UTC."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from quotagate.common.units import in_units
from quotagate.engine.model.amounts import Amount, add_to
from quotagate.engine.model.fractions import scaled
from quotagate.policies.budgets import DAY

MOST_GAPS = 100
# In one day: for one quota, and for all of them together beyond the first of each.
MOST_HOLDERS, MOST_FURTHER_HOLDERS = 1000, 5000
OTHERS = "(others)"
_EPOCH = date(1970, 1, 1)

# A quota's name after those of its ancestors, as the tree stood at the time.
Path = tuple[str, ...]


class Split(NamedTuple):
    guaranteed: Amount = 0
    borrowed: Amount = 0

    @property
    def total(self) -> Amount:
        return self.guaranteed + self.borrowed


Usage = dict[str, Split]


class Holder(NamedTuple):
    namespace: str
    # Empty if no policy says what a member is, or the pod lacks that label.
    member: str


class Held(NamedTuple):
    used: dict[str, Amount]
    # The part of it by pods that were released and had no node.
    off_node: dict[str, Amount]


Holders = Mapping[Holder, Held]


class Gap(NamedTuple):
    """Nobody watched: only the pods that were still stored afterwards are counted."""

    start: int
    end: int


@dataclass
class Sheet:
    # What each quota's own pods used.
    lines: dict[Path, Usage] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    # Who used it. An older release records none, so they may add up to less than the line.
    holders: dict[Path, dict[Holder, Held]] = field(default_factory=dict)
    # The resource of each flavor whose key is in the lines.
    flavors: dict[str, str] = field(default_factory=dict)
    _further_holders: int = field(default=0, init=False, compare=False)

    def add_held(self, path: Path, holder: Holder, held: Held, times: int = 1) -> None:
        """Past the limits, new members are counted together, and so are new namespaces."""
        known = self.holders.setdefault(path, {})
        if known and holder not in known:
            if not self._has_room(known, 0.8):
                holder = Holder(holder.namespace, OTHERS if holder.member else "")
            if holder not in known and not self._has_room(known, 1):
                holder = Holder(OTHERS, OTHERS)
        self.add_stored(path, holder, held, times)

    def add_stored(self, path: Path, holder: Holder, held: Held, times: int = 1) -> None:
        known = self.holders.setdefault(path, {})
        if holder not in known:
            self._further_holders += bool(known)
            known[holder] = Held({}, {})
        for totals, amounts in zip(known[holder], held, strict=True):
            add_to(totals, amounts, times)

    def _has_room(self, known: Holders, part: float) -> bool:
        in_all = self._further_holders < MOST_FURTHER_HOLDERS * part
        return in_all and len(known) < MOST_HOLDERS * part

    def note_gap(self, gap: Gap) -> None:
        """Past the limit, the last gap grows: it is safe to call too much unknown."""
        if self.gaps and (self.gaps[-1].end >= gap.start or len(self.gaps) >= MOST_GAPS):
            gap = Gap(self.gaps.pop().start, gap.end)
        self.gaps.append(gap)

    @property
    def unknown_seconds(self) -> int:
        return sum(gap.end - gap.start for gap in self.gaps)


def add_usage(totals: Usage, usage: Usage) -> None:
    for resource, (guaranteed, borrowed) in usage.items():
        before = totals.get(resource, (0, 0))
        totals[resource] = Split(before[0] + guaranteed, before[1] + borrowed)


def divided(whole: Amount, weights: Sequence[Amount]) -> Iterator[Amount]:
    """Parts in proportion to the weights, which add up exactly."""
    total = sum(weights)
    given: Amount = 0
    reached: Amount = 0
    for weight in weights:
        reached += weight
        part = scaled(whole, reached, total) - given
        given += part
        yield part


def rolled_up(sheets: Iterable[Sheet]) -> dict[Path, Usage]:
    """Each quota's usage together with that of all below it."""
    totals: dict[Path, Usage] = {}
    for sheet in sheets:
        for path, usage in sheet.lines.items():
            for depth in range(len(path)):
                add_usage(totals.setdefault(path[: depth + 1], {}), usage)
    return totals


def by_name(totals: dict[Path, Usage]) -> dict[str, Usage]:
    """A quota that has moved in the tree has several paths."""
    named: dict[str, Usage] = {}
    for path, usage in totals.items():
        add_usage(named.setdefault(path[-1], {}), usage)
    return named


def day_of(seconds: int) -> str:
    return (_EPOCH + timedelta(days=seconds // DAY)).isoformat()


def start_of(day: str) -> int:
    return int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp())


def by_day(start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """The span, cut at each midnight."""
    while start < end:
        stop = min(end, (start // DAY + 1) * DAY)
        yield day_of(start), start, stop
        start = stop


def hours(resource: str, figure: Amount) -> float:
    return round(in_units(resource, figure) / 3600, 6)
