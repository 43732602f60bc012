"""The books count every leaving pod as gone. This puts back the ones that will take too long."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.nominations import Nomination
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Assignment
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import add_to

_MOST_REMEMBERED = 8
_Key = TypeVar("_Key")


class Horizons:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        # Many plans in a row look equally far ahead.
        self._recent: dict[Hashable, WhatIf] = {}

    def forget(self) -> None:
        self._recent.clear()

    def outranked(self, request: Request, tier: Tier) -> list[Nomination]:
        """The nominations that give way to this workload: of a worse tier, or behind it.

        One that was evicted takes over no winner's room, or that could go round for ever.
        """
        cache = self._cache
        takes_over = not cache.wins.was_evicted(request.first)
        found = [
            nomination
            for worse, nominations in cache.nominations.by_tier.items()
            if worse > tier
            for nomination in nominations
            if not nomination.has_evicted or (takes_over and nomination.can_give_way(cache.now))
        ]
        if request.first.calls_in_loans:
            # It asks for what its quota's pods leave, so it takes nothing from them.
            return [each for each in found if each.quota is not request.quota]
        own = cache.nominations.by_quota.get(request.quota, ())
        behind = [each for each in own if _is_behind(each, request, tier)]
        return list(dict.fromkeys(found + behind))

    def at(
        self,
        time: float,
        lifted: Sequence[Nomination] = (),
        *,
        cautious: bool = False,
        own: Nomination | None = None,
    ) -> WhatIf | None:
        """What can be counted on from that time, without those plans. None if it is the books.

        `own` is left as the books have it, for the caller to lift.
        """
        cache = self._cache
        slow = cache.leaving.after(time)
        if own is not None:
            slow = [each for each in slow if each[2].is_terminating or each[2].victim_of is not own]
        if not (lifted or slow):
            return None
        late = [] if cautious else cache.nominations.by_readiness.after(time)
        late = [each for each in late if each[2] is not own]
        key = (*lifted, None, *slow, None, *late)
        if key not in self._recent:
            if len(self._recent) >= _MOST_REMEMBERED:
                self.forget()
            view, skipped = WhatIf(cache), set(lifted)
            staying = (r for _, _, r in slow if r.is_terminating or r.victim_of not in skipped)
            view.restore(Load(staying))
            kept = (n for _, _, n in late if not (n in skipped or n.workload[0].is_admitted))
            view.unhold(*kept)
            # The room must be there both before and after the slow ones have changed places.
            _keep_only_taken(view)
            view.lift(*lifted)
            self._recent[key] = view
        return self._recent[key]

    def unearned(self, assignment: Assignment, slow: WhatIf | None) -> WhatIf | None:
        """What plans free beyond their own need. They may be dropped, so nobody starts on it."""
        cache, request = self._cache, assignment.request
        infos = (cache.nodes.by_name[name] for name in set(assignment.nodes.values()))
        if not any(r.victim_of for info in infos for r in info.pods) and all(
            a.later + a.planned + amount <= a.limit for a, amount in request.asked.items()
        ):
            return None
        view = WhatIf(cache)
        for _, _, nomination in cache.nominations.by_readiness:
            is_counted = slow and any(victim in slow.back for victim in nomination.victims)
            if not (nomination.due is None or is_counted or nomination is request.first.nomination):
                (undone := WhatIf(cache)).lift(nomination)
                for level, amount in _positive(undone.levels).items():
                    view.levels[level] = view.levels.get(level, 0) + amount
                for name, taken in undone.nodes.items():
                    add_to(view.nodes.setdefault(name, {}), _positive(taken))
        own = request.first.nomination
        if own and own.has_evicted:
            # Those that count on it and have no victims of their own bear the risk, not a winner.
            others = (n for _, _, n in cache.nominations.by_readiness if n.due is None)
            view.unhold(*(other for other in others if not other.has_evicted))
            _keep_only_taken(view)
        return view if view.levels or any(view.nodes.values()) else None

    def view(self, request: Request, tier: Tier, time: float, *, cautious: bool = False) -> WhatIf:
        base = self.at(time, self.outranked(request, tier), cautious=cautious)
        return WhatIf(self._cache) if base is None else base.under()


def _is_behind(nomination: Nomination, request: Request, tier: Tier) -> bool:
    """In its own quota. A pod that counted on the called-in loans would change them, for ever."""
    if nomination.due is None:
        return False
    is_lower = nomination.tier == tier and nomination.priority < request.priority
    return is_lower or nomination.workload[0].calls_in_loans


def _keep_only_taken(view: WhatIf) -> None:
    view.levels, view.usage = _positive(view.levels), _positive(view.usage)
    view.nodes = {name: _positive(taken) for name, taken in view.nodes.items()}
    view.gone, view.freed = {}, 0


def _positive(amounts: dict[_Key, int]) -> dict[_Key, int]:
    return {key: amount for key, amount in amounts.items() if amount > 0}
