"""How many status writes may go out now: all that are due when calm, few during a burst."""

import math
from collections import deque

# More pod events than this in the last second are a burst.
_BURST_EVENTS = 30
# A write costs the cluster as much as a pod does, and in a burst its figures are soon out of date.
_WRITES_A_SECOND = 1
_MOST_SAVED = 5
# A burst that goes on for this long is how the cluster lives, and status must keep up with it.
_LONG_BURST_SECONDS = 60
_LONG_BURST_WRITES_A_SECOND = 10


class Allowance:
    def __init__(self, now: float, events: int) -> None:
        self._samples = deque([(now, events)])
        self._credit = float(_MOST_SAVED)
        self._calm_at = now

    def available(self, now: float, events: int) -> float:
        """`events` is the running count of pod events."""
        last_time, _ = self._samples[-1]
        self._samples.append((now, events))
        while self._samples[1][0] <= now - 1:
            self._samples.popleft()
        lasting = now - self._calm_at > _LONG_BURST_SECONDS
        rate = _LONG_BURST_WRITES_A_SECOND if lasting else _WRITES_A_SECOND
        self._credit = min(self._credit + (now - last_time) * rate, _MOST_SAVED)
        if events - self._samples[0][1] <= _BURST_EVENTS:
            self._calm_at = now
            return math.inf
        return math.floor(self._credit)

    def spend(self, writes: int) -> None:
        self._credit = max(self._credit - writes, 0)
