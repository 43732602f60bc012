"""The books count every terminating pod as gone. This puts back those that will take too long."""

from collections.abc import Hashable, Sequence

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.fit.whatif import Load, WhatIf

_MOST_REMEMBERED = 8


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
        slow = [record for _, _, record in cache.leaving.after(time)]
        if not (lifted or slow):
            return None
        late = self._waiting_for(slow, time, {own, *lifted}) if slow else []
        key = (*lifted, None, *slow, None, *late, *(each.bookings for each in (*lifted, *late)))
        if key not in self._recent:
            if len(self._recent) >= _MOST_REMEMBERED:
                self.forget()
            view = WhatIf(cache)
            view.restore(Load(slow))
            view.lift(*late)
            # The room must be there both before and after the slow ones have changed places.
            view.keep_only_taken()
            view.lift(*lifted)
            self._recent[key] = view
        return self._recent[key]

    def _waiting_for(
        self, slow: list[PodRecord], time: float, but_for: set[Nomination | None]
    ) -> list[Nomination]:
        """Those whose room comes later, or only if their plan cuts a grace period short."""
        late = [nomination for _, _, nomination in self._cache.reservations.nominations.after(time)]
        late += (record.victim_of for record in slow if record.victim_of)
        return [
            nomination
            for nomination in dict.fromkeys(late)
            if not (nomination in but_for or nomination.plan in but_for)
            if not nomination.workload[0].is_admitted
        ]
