"""Keeps one quota's failing searches for victims to about a tenth of the time."""

import math
from weakref import WeakKeyDictionary

from quotagate.engine.cache.quotas import Quota

# Each step of a search that fails costs its own quota this long a wait, after a free first second.
_STEP_COST, _FREE = 0.003, 1


class SearchBudget:
    def __init__(self) -> None:
        # By quota: until when its time is used up, and the steps of its last failed search.
        self._booked: WeakKeyDictionary[Quota, tuple[float, int]] = WeakKeyDictionary()

    def allows(self, quota: Quota, now: float) -> bool:
        return self._booked.get(quota, (-math.inf, 0))[0] <= now

    def book(self, quota: Quota, now: float, steps: int | None) -> float:
        """Returns when it may search again. None books as much as the last search took."""
        used_until, last = self._booked.get(quota, (-math.inf, 0))
        steps = last if steps is None else steps
        used_until = max(used_until, now - _FREE) + steps * _STEP_COST
        self._booked[quota] = (used_until, steps)
        return used_until
