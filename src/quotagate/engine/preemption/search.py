"""The search for the cheapest set of victims that makes up a shortfall."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from quotagate.engine.cache.accounts import ByAccount
from quotagate.engine.preemption.candidates import Candidates
from quotagate.engine.preemption.preference import Candidate
from quotagate.engine.preemption.victims import PEERS, Cost, Victim, VictimSet, cost_of

_Result = TypeVar("_Result")
# Long work, which yields now and then so that the caller can pause it.
Pausable = Generator[None, None, _Result]

# How many candidates are compared for the next victim, before going on to dearer ones.
_WINDOW = 32
# Dead ends that are tried for an answer, and for a better one once one is known.
_THOROUGH = 400
_POLISH = 12


class Steps(Generic[_Result]):
    """Pausable work, for a caller that has something to do at each pause."""

    result: _Result

    def __init__(self, work: Pausable[_Result]) -> None:
        self._work = work
        self.count = 0

    def __iter__(self) -> Iterator[None]:
        for pause in self._keeping_result():
            self.count += 1
            yield pause

    def _keeping_result(self) -> Iterator[None]:
        self.result = yield from self._work


class Found(NamedTuple):
    cost: Cost
    # In addition to those that the set had at the start.
    victims: list[Victim]


@dataclass
class _Step:
    options: Iterator[Victim]
    taken: Victim | None = None
    # Every set with one of these candidates has been seen, so the other options leave them out.
    exhausted: list[Candidate] = field(default_factory=list)


@dataclass
class Search:
    """Depth first. The first descent is the greedy answer; going back finds what that misses."""

    chosen: VictimSet
    candidates: Candidates
    # The nodes to clear, each with the candidates on it.
    nodes: Mapping[str, Sequence[Candidate]]
    # Where to look if the tree's levels are to get room too.
    for_levels: Callable[[], Pausable[Sequence[Candidate]]] | None
    is_acceptable: Callable[[VictimSet], bool]
    _barred: set[Candidate] = field(default_factory=set)
    # Each step looks at much the same ones.
    _victims: dict[tuple[Candidate, int], Victim] = field(default_factory=dict)

    def run(self) -> Pausable[Found | None]:
        """Leaves the set as it found it."""
        chosen, best, dead_ends = self.chosen, None, _THOROUGH
        path = [_Step((yield from self._options(chosen.short_levels())))]
        while path:
            step = path[-1]
            if step.taken is not None:
                if step.taken in chosen.victims:
                    chosen.drop(step.taken)
                step.exhausted.append(step.taken.candidate)
                self._barred.add(step.taken.candidate)
                dead_ends -= 1
                if dead_ends % 16 == 0:
                    yield
            step.taken = next(step.options, None) if dead_ends > 0 else None
            if step.taken is None:
                self._barred.difference_update(path.pop().exhausted)
                continue
            if best and self._is_no_better(path, step.taken, best.cost):
                continue
            if chosen.is_ruled_out(step.taken.candidate):
                continue
            chosen.take(step.taken)
            if not chosen.is_permitted():
                continue
            levels = chosen.short_levels()
            if (self.for_levels and levels) or any(map(chosen.short_on, self.nodes)):
                path.append(_Step((yield from self._options(levels))))
                if len(path) % 16 == 0:
                    yield
            elif found := self._trimmed(path):
                best = found if best is None or found.cost < best.cost else best
                dead_ends = min(dead_ends, _POLISH)
        return best

    def _taken(self, path: list[_Step]) -> list[Victim]:
        return [step.taken for step in path if step.taken and step.taken in self.chosen.victims]

    def _is_no_better(self, path: list[_Step], victim: Victim, best: Cost) -> bool:
        preference = victim.candidate.preference
        work = ((preference.priority, victim.work),)
        if (preference, bool(preference.harm), work, len(victim.records)) >= best:
            return True
        # A whole gang takes the place of those of its members that were chosen singly.
        pods = set(victim.records)
        others = [each for each in self._taken(path) if pods.isdisjoint(each.records)]
        return cost_of([*others, victim]) >= best

    def _trimmed(self, path: list[_Step]) -> Found | None:
        chosen = self.chosen
        spared = chosen.spare(self._taken(path)) if len(path) > 1 else []
        victims = self._taken(path)
        found = Found(cost_of(victims), victims) if victims and self.is_acceptable(chosen) else None
        chosen.take_all(reversed(spared))
        return found

    def _options(self, levels: ByAccount) -> Pausable[Iterator[Victim]]:
        node = next(filter(self.chosen.short_on, self.nodes), "")
        on_node, in_the_way = self.chosen.short_on(node), self.chosen.in_the_way(node)

        def clears(victim: Victim) -> float:
            freed = victim.load.nodes.get(node, {})
            if in_the_way:
                freed = {**freed, PEERS: sum(record in in_the_way for record in victim.records)}
            return sum(min(freed.get(r, 0) / gap, 1) for r, gap in on_node.items())

        def relieves(victim: Victim) -> float:
            relief, part = victim.candidate.relief, 0.0
            for level, gap in levels.items():
                freed = relief.get(level, 0)
                part += freed / gap if freed < gap else 1
            return part

        if node:
            return self._best_first(self.nodes[node], clears)
        if self.for_levels is None:
            return iter(())
        misses = levels.keys().isdisjoint
        helpful = (c for c in (yield from self.for_levels()) if not misses(c.relief))
        return self._best_first(helpful, relieves)

    def _best_first(
        self, candidates: Iterable[Candidate], gain: Callable[[Victim], float]
    ) -> Iterator[Victim]:
        """By the work that is lost for each part of the shortfall that is made up."""
        victims = filter(None, map(self._next_of, candidates))
        useful = ((victim, part) for victim in victims if (part := gain(victim)))
        while window := list(islice(useful, _WINDOW)):
            window.sort(key=lambda p: (p[0].candidate.preference, p[0].work / p[1], -p[1]))
            yield from (victim for victim, _ in window)

    def _next_of(self, candidate: Candidate) -> Victim | None:
        chosen, choices = self.chosen, candidate.choices
        if candidate in self._barred:
            return None
        cache = chosen.view.cache
        for index in range(candidate.first + chosen.taken.get(candidate, 0), len(choices)):
            first = choices[index][0]
            if not (cache.ledger.has(first) and self.candidates.is_available(first)):
                candidate.first += index == candidate.first
                continue
            # A whole gang may be evicted although some of its elastic members were chosen already.
            for record in choices[index]:
                other = chosen.victim_of.get(record)
                if other and (other.candidate.whole_gang or not candidate.whole_gang):
                    break
            else:
                if (candidate, index) not in self._victims:
                    self._victims[candidate, index] = Victim(candidate, choices[index], cache.now)
                return self._victims[candidate, index]
        return None
