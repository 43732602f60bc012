"""The QuotaPolicies of a replay."""

from collections.abc import Sequence
from typing import NamedTuple

from quotagate.engine.engine import Engine
from quotagate.engine.model.wording import instant
from quotagate.files.documents import Warn
from quotagate.policies.model import QuotaPolicy
from quotagate.policies.timekeeper import Timekeeper
from quotagate.simulation.trace.rows import Trace

# A trace that starts earlier counts its own seconds, not those of a calendar.
_FIRST_REAL_DATE = 10 * 365 * 86_400


class Policies(NamedTuple):
    given: Sequence[QuotaPolicy] = ()
    # The date of the trace's second 0.
    origin: float = 0

    @classmethod
    def for_trace(
        cls, given: Sequence[QuotaPolicy], trace: Trace, start: float | None, warn: Warn
    ) -> "Policies":
        """`start` is the date of its first row."""
        first = trace.rows[0].submit
        policies = cls(given, 0 if start is None else round(start - first))
        if start is None and first < _FIRST_REAL_DATE and policies.follow_the_calendar:
            warn(
                "the trace has no dates, so for budgets and windows it starts at "
                f"{instant(first)}, in the first week of 1970; give --start to choose"
            )
        if any(each.members_by for each in given) and not any(row.member for row in trace.rows):
            warn("the trace has no member column, so each quota's pods are one member's")
        return policies

    @property
    def follow_the_calendar(self) -> bool:
        return any(each.budget or each.windows for each in self.given)

    def timekeeper(self, engine: Engine, now: float) -> Timekeeper:
        # A member of a trace is a label on its pod, even where the policy means a namespace.
        given = [each._replace(members_by=each.members_by and MEMBER) for each in self.given]
        return Timekeeper(engine, given, now, self.origin)


MEMBER = "member"
NO_POLICIES = Policies()
