"""Finding the smallest changes that let a pod start, by playing each through on a copy."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from quotagate.common.units import whole_unit
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.decisions import Limit
from quotagate.engine.model.objects import Pod
from quotagate.explain.answer import Remedy
from quotagate.explain.change import Change
from quotagate.explain.options import Options
from quotagate.planning.playthrough import Outcome
from quotagate.planning.scene import Scene
from quotagate.simulation.difference import beyond

_PATIENCE_SECONDS = 20
_MOST_REMEDIES = 3
_MOST_NEW_NODES = 64


class _OutOfTime(Exception):
    pass


def find_remedies(
    scene: Scene, pod: Pod, limits: Sequence[Limit], baseline: Outcome, note: Callable[[str], None]
) -> list[Remedy]:
    found: list[Remedy] = []
    try:
        for remedy in _Search(scene, pod, limits, baseline).remedies():
            if remedy and remedy not in found:
                found.append(remedy)
            if len(found) == _MOST_REMEDIES:
                break
    except _OutOfTime:
        note(f"The search for changes stopped after {_PATIENCE_SECONDS} seconds.")
    else:
        if not found:
            note("No change to quotas, capacity or labels that was tried would let it start.")
    return found


class _Search:
    def __init__(self, scene: Scene, pod: Pod, limits: Sequence[Limit], baseline: Outcome) -> None:
        self._scene, self._pod, self._baseline = scene, pod, baseline
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self._options = Options(scene, pod, limits)

    def remedies(self) -> Iterator[Remedy | None]:
        """From the least to the most that it asks of others."""
        options = self._options
        rivals = len(options.rivals)
        yield self._first(options.mended_pods())
        yield self._try(options.opened_quota())
        yield self._first(options.restored_nodes())
        by_max = self._least(options.higher_max, 0, rivals)
        by_quota = by_max or self._by_min(options.higher_min)
        yield by_quota
        yield self._least(options.fewer_neighbours, 1, len(options.neighbours))
        if by_quota is None:
            yield self._by_min(options.moved_min)
        if by_max is None:
            yield self._least(lambda n: self._with_max(options.more_capacity(n), n), 0, rivals)
            yield self._by_nodes()

    def _with_max(self, change: Change | None, rivals: int) -> Change | None:
        return change.after(self._options.higher_max(rivals)) if change and change.words else None

    def _by_nodes(self) -> Remedy | None:
        options = self._options

        def grown(nodes: int, rivals: int) -> Change | None:
            return self._with_max(options.more_nodes(nodes), rivals)

        everyone = len(options.rivals)
        rivals = _least(lambda n: self._try(grown(_MOST_NEW_NODES, n)), 0, everyone)
        if rivals is None:
            return None
        return self._least(lambda nodes: grown(nodes, rivals), 1, _MOST_NEW_NODES)

    def _by_min(self, edit: Callable[[Amounts], Change | None]) -> Remedy | None:
        """A share is more than a min, so a min that covers only part of the pod may do."""
        options = self._options
        for rivals in dict.fromkeys((0, options.ahead, len(options.rivals))):
            wanted = dict(options.wanted_min(rivals))
            works = partial(self._try_min, edit, rivals)
            for resource in wanted:
                wanted[resource] = self._least_amount(resource, wanted, works, edit)
            if wanted and (remedy := works(wanted)):
                return remedy
        return None

    def _try_min(
        self, edit: Callable[[Amounts], Change | None], rivals: int, wanted: Amounts
    ) -> Remedy | None:
        return self._try(self._with_max(edit(wanted), rivals))

    def _least_amount(
        self,
        resource: str,
        wanted: Amounts,
        works: Callable[[Amounts], Remedy | None],
        edit: Callable[[Amounts], Change | None],
    ) -> int:
        step = math.gcd(whole_unit(resource), self._pod.charge.get(resource, 0))

        def at(steps: int) -> Amounts:
            return {**wanted, resource: steps * step}

        most = -(-wanted[resource] // step)
        # More than there is to give counts as enough, so that the bisection turns back from it.
        steps = _bisect(lambda n: edit(at(n)) is None or works(at(n)), -1, most)
        return steps * step

    def _first(self, changes: Iterable[Change]) -> Remedy | None:
        return next(filter(None, map(self._try, changes)), None)

    def _least(self, family: Callable[[int], Change | None], low: int, high: int) -> Remedy | None:
        tried: dict[int, Remedy | None] = {}
        size = _least(lambda n: tried.setdefault(n, self._try(family(n))), low, high)
        return None if size is None else tried[size]

    def _try(self, change: Change | None) -> Remedy | None:
        if change is None or not change.words:
            return None
        if time.monotonic() > self._deadline:
            raise _OutOfTime
        changed = change.made_in(self._scene)
        outcome = changed.outcome() if changed else None
        if outcome is None or all(each.pod.uid != self._pod.uid for each in outcome.start):
            return None
        evicts = sorted(each.pod.key for each in beyond(outcome, self._baseline).go)
        return Remedy("; ".join(change.words), change.commands(self._scene), evicts)


def _least(works: Callable[[int], object], low: int, high: int) -> int | None:
    """The lowest usually works, so it is tried first."""
    if low > high:
        return None
    if works(low):
        return low
    return _bisect(works, low, high) if high > low and works(high) else None


def _bisect(works: Callable[[int], object], fails: int, enough: int) -> int:
    while enough - fails > 1:
        middle = (fails + enough) // 2
        fails, enough = (fails, middle) if works(middle) else (middle, enough)
    return enough
