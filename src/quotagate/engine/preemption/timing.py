"""The times within which a search looks for victims."""

import math
from typing import NamedTuple

from quotagate.engine.model.policy import TIME_TO_STOP

# Victims that are gone this long after the plan is due count as equally quick.
PROMPT = 60


class Times(NamedTuple):
    # The reclaim delay, and when it is over for this workload.
    notice: float
    due: float
    # Only for a workload within its min.
    deadline: float | None


class Timing(NamedTuple):
    # No victim is evicted before `due`, and each must be gone by `horizon`.
    due: float
    horizon: float = math.inf
    # The reclaim deadline: grace periods are cut to the horizon, and from this time on, which is
    # `TIME_TO_STOP` before that, disruption budgets are overruled.
    forced_at: float | None = None
    spares_fragile: bool = False
    # Only to learn whether budgets and refusals are why there is no plan.
    ignores_budgets: bool = False

    @property
    def forced(self) -> bool:
        return self.forced_at is not None

    def forced_from(self, time: float) -> "Timing":
        return self._replace(forced_at=time, horizon=time + TIME_TO_STOP)
