"""Sheets as rows of hours, in the order of the tree."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from quotagate.api.gpus.pods import is_a_slice
from quotagate.api.gpus.table import GPU
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amount, called
from quotagate.engine.model.wording import some_of
from quotagate.usage.daily import Held, Holder, Holders, Path, Sheet, Split, Usage, divided, hours
from quotagate.usage.jobs import Jobs, JobUse, by_holder, parts_of
from quotagate.usage.prices import Prices

BREAKDOWNS = ("namespace", "member", "flavor", "job")
# Holds what was recorded with no breakdown.
_UNKNOWN = Holder("", "")


class Row(NamedTuple):
    day: str
    quota: str
    # Empty at the top, so those rows add up to the whole.
    parent: str
    resource: str
    guaranteed_hours: float
    borrowed_hours: float
    hours: float
    unknown_seconds: int
    namespace: str
    member: str
    flavor: str
    on_node_hours: float
    # None if it has no price.
    cost: float | None
    job: str = ""
    # Of GPUs: the hours that Prometheus had figures for, and how many of those were used.
    measured_hours: float | None = None
    used_hours: float | None = None


class Choice(NamedTuple):
    under: Container[str] | None = None
    resources: Collection[str] | None = None
    by: Container[str] = ()
    # Each quota's own pods only, so that all rows add up to the whole.
    leaves: bool = False
    prices: Prices | None = None


class _Piece(NamedTuple):
    """What one holder used of one flavor, or of what has no flavor."""

    holder: Holder
    flavor_key: str
    used: Amount
    off_node: Amount
    job: str = ""
    measured: float = 0
    busy: float = 0


@dataclass(slots=True)
class _Sum:
    guaranteed: Amount = 0
    borrowed: Amount = 0
    off_node: Amount = 0
    cost: float | None = None
    measured: float = 0
    busy: float = 0


class Tally:
    """Adds sheets up."""

    def __init__(self, choice: Choice, jobs: Jobs | None = None) -> None:
        """`jobs` are needed to break it down by job, and for the hours that were used."""
        self._jobs = jobs
        self.days_without_breakdown: set[str] = set()
        # How much was used of each resource or flavor that has no price.
        self._unpriced: dict[str, Amount] = defaultdict(int)
        self._choice = choice
        self._flavors: dict[str, str] = {}
        self._sums: dict[tuple[Path, str, str, str, str, str], _Sum] = {}
        self._unknown_seconds = 0

    def add(self, day: str, sheet: Sheet) -> None:
        under, resources = self._choice.under, self._choice.resources
        self._unknown_seconds += sheet.unknown_seconds
        self._flavors |= sheet.flavors
        for path, usage in sheet.lines.items():
            top = next((n for n, name in enumerate(path) if under is None or name in under), None)
            if top is None:
                continue
            levels = range(len(path) - 1 if self._choice.leaves else top, len(path))
            paths = [path[: level + 1] for level in levels]
            chosen = {each for name in resources or () for each in called(name, usage)}
            holders = sheet.holders.get(path, {})
            jobs = by_holder(self._jobs.get((day, path[-1]), ()), holders) if self._jobs else {}
            for resource, split in usage.items():
                if resource in chosen if resources else self._is_own_row(resource, usage, holders):
                    keys = [key for key in usage if self._flavors.get(key) == resource]
                    totals = {name: usage[name].total for name in (resource, *keys)}
                    pieces = list(_pieces(resource, totals, holders))
                    if any(piece.holder == _UNKNOWN for piece in pieces):
                        self.days_without_breakdown.add(day)
                    if self._jobs is not None:
                        pieces = list(_by_job(pieces, jobs, resource, keys))
                    self._add(paths, resource, pieces, _guaranteed(split, usage, pieces))

    def price_warnings(self) -> Iterator[str]:
        prices = self._choice.prices
        by_flavor = {self._flavors.get(name) for name in prices.by_name} if prices else set()
        if wholly := sorted(self._unpriced.keys() - by_flavor):
            yield f"these have no price, and are left out of the cost: {some_of(wholly)}"
        for resource in sorted(name for name in self._unpriced if name in by_flavor):
            used = self._unpriced[resource]
            yield (
                f"{resource} is priced by flavor, and {hours(resource, used):g} of its hours were "
                f"on no flavor; to count those too, give {resource} a price"
            )

    def take_rows(self, label: str) -> Iterator[tuple[int, Row]]:
        """Each with its depth in the tree. The tally then starts again."""
        sums, unknown = self._sums, self._unknown_seconds
        self._sums, self._unknown_seconds = {}, 0
        for key in sorted(sums):
            (path, namespace, member, job, resource, flavor), found = key, sums[key]
            used = found.guaranteed + found.borrowed
            row = Row(
                label,
                path[-1],
                path[-2] if len(path) > 1 else "",
                resource,
                hours(resource, found.guaranteed),
                hours(resource, found.borrowed),
                hours(resource, used),
                unknown,
                namespace,
                member,
                flavor,
                hours(resource, used - found.off_node),
                None if found.cost is None else round(found.cost, 6),
                job,
                hours(resource, found.measured) if found.measured else None,
                hours(resource, found.busy) if found.measured else None,
            )
            yield 0 if self._choice.leaves else len(path) - 1, row

    def _is_own_row(self, resource: str, usage: Usage, holders: Holders) -> bool:
        """A flavor's hours are among those of its resource, and a slice's among its GPU's."""
        if not is_a_slice(resource):
            return not resource.startswith(FLAVOR_PREFIX)
        # Records with no holders are of a release that did not count slices toward GPUs.
        is_counted = GPU in usage and holders
        prices = self._choice.prices
        return not is_counted or bool(prices and resource in prices.by_name)

    def _add(
        self, paths: list[Path], resource: str, pieces: list[_Piece], parts: list[Amount]
    ) -> None:
        by = self._choice.by
        for piece, guaranteed in zip(pieces, parts, strict=True):
            split = Split(guaranteed, piece.used - guaranteed)
            cost = self._cost(resource, piece, split)
            namespace = piece.holder.namespace if "namespace" in by else ""
            member = piece.holder.member if "member" in by else ""
            flavor = piece.flavor_key.removeprefix(FLAVOR_PREFIX) if "flavor" in by else ""
            key = namespace, member, piece.job if "job" in by else "", resource, flavor
            for path in paths:
                found = self._sums.setdefault((path, *key), _Sum())
                found.measured += piece.measured
                found.busy += piece.busy
                found.guaranteed += split.guaranteed
                found.borrowed += split.borrowed
                found.off_node += piece.off_node
                found.cost = found.cost if cost is None else (found.cost or 0) + cost

    def _cost(self, resource: str, piece: _Piece, split: Split) -> float | None:
        if (prices := self._choice.prices) is None:
            return None
        names = (piece.flavor_key, resource, self._flavors.get(resource, ""))
        price = next((prices.by_name[name] for name in names if name in prices.by_name), None)
        if price is None:
            self._unpriced[piece.flavor_key or resource] += piece.used
            return None
        charged = 1 - piece.off_node / piece.used if prices.on_node_only else 1
        return price.of(resource, split) * charged


def _by_job(
    pieces: list[_Piece], jobs: Mapping[Holder, Sequence[JobUse]], resource: str, keys: list[str]
) -> Iterator[_Piece]:
    for holder, flavor_key, whole, off_node, *_ in pieces:
        parts = list(parts_of(whole, jobs.get(holder, ()), resource, flavor_key, keys))
        off_nodes = divided(off_node, [part.used for part in parts])
        for (job, used, measured, busy), off in zip(parts, off_nodes, strict=True):
            yield _Piece(holder, flavor_key, used, off, job, measured, busy)


def _guaranteed(whole: Split, usage: Usage, pieces: list[_Piece]) -> list[Amount]:
    """Each piece's part. What a flavor's own min covers comes first; the rest is spread evenly."""
    parts: list[Amount] = [0] * len(pieces)
    for key in {piece.flavor_key for piece in pieces} - {""}:
        used = [piece.used * (piece.flavor_key == key) for piece in pieces]
        covered = divided(min(usage[key].guaranteed, sum(used)), used)
        parts = [part + more for part, more in zip(parts, covered, strict=True)]
    rest = whole.guaranteed - sum(parts)
    if rest <= 0:
        return list(divided(whole.guaranteed, parts)) if rest else parts
    uncovered = [piece.used - part for piece, part in zip(pieces, parts, strict=True)]
    return [part + more for part, more in zip(parts, divided(rest, uncovered), strict=True)]


def _pieces(
    resource: str, totals: dict[str, Amount], holders: Mapping[Holder, Held]
) -> Iterator[_Piece]:
    """They add up to the resource's total. `totals` has that, and each of its flavors'."""
    left = dict(totals)
    for holder, held in [*holders.items(), (_UNKNOWN, Held(left, {}))]:
        rest = min(held.used.get(resource, 0), left[resource])
        off_node = held.off_node.get(resource, 0)
        for key in [*(key for key in totals if key != resource), ""]:
            used = min(held.used.get(key, 0), left[key], rest) if key else rest
            off = min(held.off_node.get(key, 0) if key else off_node, used)
            rest, off_node = rest - used, max(off_node - off, 0)
            for name in filter(None, (key, resource)):
                left[name] -= used
            if used:
                yield _Piece(holder, key, used, off)
