"""A trace as values: one pod a row."""

from collections.abc import Sequence
from typing import NamedTuple

from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.selectors import ANYWHERE, Placement

MAX_ROWS = 5_000_000


class Row(NamedTuple):
    line: int
    name: str
    quota: str
    # Seconds. Since the epoch, where the trace has dates.
    submit: float
    duration: float
    requests: Amounts
    priority: int = 0
    gang: str | None = None
    max_run_time: float | None = None
    placement: Placement = ANYWHERE
    # A node label. Its gang must stay in one domain of it.
    topology: str | None = None
    # Who submitted it, for a policy whose members take turns.
    member: str = ""


class Trace(NamedTuple):
    # In the order of submission.
    rows: Sequence[Row]
    resources: tuple[str, ...]

    @property
    def span(self) -> tuple[float, float]:
        """From the first submission to the last end, if nobody waits."""
        return self.rows[0].submit, max(row.submit + row.duration for row in self.rows)


def check_length(pods: int) -> None:
    if pods > MAX_ROWS:
        raise InputError(
            f"it has more rows than the limit of {MAX_ROWS}, counting one for each pod"
        )
