"""The books count every terminating pod as gone. This puts back those that will take too long."""

from collections.abc import Hashable, Sequence
from operator import itemgetter

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.fit.whatif import Load, WhatIf

_MOST_REMEMBERED = 8
# Each in order of its time.
_Slow = list[tuple[float, int, PodRecord]]
_Late = list[tuple[float, Nomination]]


class Horizons:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        # Many plans in a row look equally far ahead.
        self._recent: dict[Hashable, WhatIf] = {}

    def forget(self) -> None:
        self._recent.clear()

    def view(self, time: float, lifted: Sequence[Nomination] = ()) -> WhatIf:
        base = self.at(time, lifted)
        return WhatIf(self._cache) if base is None else base.under()

    def at(
        self, time: float, lifted: Sequence[Nomination] = (), *, own: Nomination | None = None
    ) -> WhatIf | None:
        """What can be counted on from that time, without those nominations. None if the books.

        `own` is left as the books have it, for the caller to lift.
        """
        cache = self._cache
        slow = cache.leaving.after(time)
        if not (lifted or slow):
            return None
        late = self._late(slow, time, {own, *lifted}) if slow else []
        bookings = [each.bookings for each in (*lifted, *(nomination for _, nomination in late))]
        successors = self._successors() if slow and cache.moves.steps else {}
        key = (*lifted, None, *slow, None, *late, *bookings, *successors.values())
        if key not in self._recent:
            if len(self._recent) >= _MOST_REMEMBERED:
                self.forget()
            self._recent[key] = view = self._at_their_fullest(slow, late, successors)
            view.lift(*lifted)
        return self._recent[key]

    def _late(self, slow: _Slow, time: float, but_for: set[Nomination | None]) -> _Late:
        """Those whose room comes later, or only if their plan cuts a grace period short."""
        starts = {each: at for at, _, each in self._cache.reservations.nominations.after(time)}
        starts |= {record.victim_of: at for at, _, record in slow if record.victim_of}
        late = [
            (at, nomination)
            for nomination, at in starts.items()
            if not (nomination in but_for or nomination.joined)
            if not nomination.workload[0].is_admitted
        ]
        return sorted(late, key=itemgetter(0))

    def _successors(self) -> dict[PodRecord, PodRecord]:
        """By moved pod: the placeholder that gets its quota room once it has gone."""
        steps = (step for each in self._cache.moves.steps.values() for step in each)
        return {r.replaces: r for step in steps for r in step.placeholders if r.replaces}

    def _at_their_fullest(
        self, slow: _Slow, late: _Late, successors: dict[PodRecord, PodRecord]
    ) -> WhatIf:
        """Slow pods leave and late ones start in turn, and the room must be there throughout."""
        view, earlier, late = WhatIf(self._cache), WhatIf(self._cache), list(late)
        for gone_at, _, record in reversed(slow):
            while late and late[-1][0] >= gone_at:
                earlier.lift(late.pop()[1])
            earlier.restore(load := Load([record]))
            if record in successors:
                earlier.refund(Load([successors[record]]))
            view.take_as_much(earlier, load)
        return view
