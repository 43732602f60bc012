"""What a quota's policy comes to at one moment. Durations are in seconds."""

from typing import NamedTuple

from quotagate.engine.model.amounts import NOTHING, Amounts
from quotagate.engine.model.decisions import Wait


class ComingWindow(NamedTuple):
    opens_at: float
    min: Amounts
    # For messages. `opens_at` is by the engine's clock, which a simulation starts at 0.
    date: str


class Allowance(NamedTuple):
    """What is left of a budget, as amounts times seconds."""

    left: Amounts
    # Why a workload waits if its own run-time limit would take more.
    wait: Wait
    # It holds up no workload within the quota's min.
    only_borrowing: bool


class Terms(NamedTuple):
    """Amounts and stops cover the quota's subtree. Durations are inherited where they are None."""

    # These replace the quota's own figures, for the resources that they name.
    min: Amounts = NOTHING
    weight: Amounts = NOTHING
    # The keys of the flavors of which some window gives it a min, be that open now or not.
    window_flavors: frozenset[str] = frozenset()
    # The most of its min that others may use.
    lending_limit: Amounts = NOTHING
    # Borrowers give back the part of its min that it does not lend, with nobody waiting for it.
    calls_in_loans: bool = False
    # The next window that raises its min, until that opens.
    coming: ComingWindow | None = None
    # Among its siblings, the mins of the lowest are scaled down first.
    priority: int = 0
    allowance: Allowance | None = None
    # Why nothing new starts,
    stop: Wait | None = None
    # or nothing that would take the quota above its min.
    stop_borrowing: Wait | None = None
    # The resources that those two are about. Empty for every pod.
    stopped_resources: frozenset[str] = frozenset()
    # Its running pods are evicted.
    drain: bool = False
    # A pod label, or `namespace`. Its values take turns, and each may hold `member_max`.
    members_by: str | None = None
    member_max: Amounts = NOTHING
    max_run_time: float | None = None
    reclaim_delay: float | None = None
    min_run_time: float | None = None
    # Whether its pods' disruption budgets hold even at the reclaim deadline. Inherited too.
    keep_budgets: bool | None = None


NO_TERMS = Terms()
