"""`quotagate queue`."""

from contextlib import suppress
from functools import partial

import click

from quotagate.api.objects import Json
from quotagate.cli.inputs.following import showing_status
from quotagate.cli.inputs.usage import history_if_any
from quotagate.cli.options import completions
from quotagate.cli.options.cluster import Target, all_namespaces_option
from quotagate.cli.render.amounts import short_amount
from quotagate.cli.render.terminal import fitted_table, wrapped
from quotagate.common.durations import format_duration
from quotagate.common.errors import InputError
from quotagate.common.units import counted
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Reason
from quotagate.engine.model.wording import instant
from quotagate.history.waits import DAYS, UsualWait, UsualWaits, usual_waits
from quotagate.kube.client import Client
from quotagate.status.cluster import ClusterStatus
from quotagate.status.queue import QueueEntry, WaitStatus
from quotagate.status.selection import Selection

_HEADER = ("WORKLOAD", "NAMESPACE", "QUOTA", "PLACE", "PODS", "SIZE", "AGE", "REASON", "STARTS BY")
# Others' waits say nothing of one that lasts until somebody mends or changes something.
_ENDS_IN_TIME = FOR_LACK_OF_ROOM | {Reason.QUEUED, Reason.MEMBER_AT_MAX, Reason.RECLAIM_OFF}
_ABOUT_THE_PAST = (
    "PAST WAIT is no promise: it is the median for workloads of about that size that had to wait "
    f"in that quota in the last {DAYS} days."
)


async def _past(client: Client, target: Target) -> dict[str, UsualWaits]:
    with suppress(InputError):
        if history := await history_if_any(client, target):
            return {"past": await usual_waits(history)}
    return {}


@click.command("queue")
@click.argument("quota", required=False, shell_complete=completions.quota_names)
@all_namespaces_option
@partial(showing_status, more=_past)
def command(
    status: ClusterStatus,
    must_exist: bool,
    namespace: str | None,
    output: str,
    quota: str | None,
    all_namespaces: bool,
    past: UsualWaits | None = None,
) -> str | Json:
    """List the waiting workloads in order, of all quotas or of QUOTA and those under it.

    With -n, it lists one namespace's. `quotagate explain WORKLOAD` says more about one.

    \b
      quotagate queue -n vision
      quotagate queue research --watch
      quotagate queue -o json
    """
    selection = Selection(quota, (), None if all_namespaces else namespace, must_exist)
    rows = []
    for entry in selection.queue_in(status):
        wait = status.wait_of(entry.pods[0])
        is_open = not wait.outlook.starts_by and wait.reason in _ENDS_IN_TIME
        rows.append((entry, wait, past.of(entry.quota, entry.asks) if past and is_open else None))
    if output != "text":
        return {"queue": [_data(*row) for row in rows]}
    if not rows:
        return "Nothing is waiting."
    # Each is shown only if it says something.
    more: dict[str, list[str]] = {}
    if any(entry.queue_priority for entry, _, _ in rows):
        more["QUEUE PRIORITY"] = [str(entry.queue_priority) for entry, _, _ in rows]
    if has_past := any(usual for _, _, usual in rows):
        more["PAST WAIT"] = [_past_cell(usual) for _, _, usual in rows]
    cells = [
        [*_cells(entry, wait, status.state.now()), *(column[at] for column in more.values())]
        for at, (entry, wait, _) in enumerate(rows)
    ]
    table = fitted_table((*_HEADER, *more), cells, right=(3, 4))
    return f"{table}\n\n{wrapped(_ABOUT_THE_PAST)}" if has_past else table


def _past_cell(usual: UsualWait | None) -> str:
    if usual is None:
        return "-"
    return (
        f"{format_duration(usual.median_seconds, rounded=True)} ({counted(usual.workloads, 'job')})"
    )


def _data(entry: QueueEntry, wait: WaitStatus, usual: UsualWait | None) -> Json:
    return entry.workload._asdict() | {
        "quota": entry.quota,
        "place": entry.place,
        "queue_priority": entry.queue_priority,
        "pods": len(entry.pods),
        "asks": dict(sorted(entry.asks.items())),
        "since": instant(entry.since) if entry.since else None,
        "reason": wait.reason,
        "message": wait.message,
        "starts_by": wait.outlook.starts_by,
        "past_wait": usual and usual._asdict(),
    }


def _cells(entry: QueueEntry, wait: WaitStatus, now: float) -> list[str]:
    workload, age = entry.workload, max(now - entry.since, 0) // 1
    return [
        f"{workload.kind.lower()}/{workload.name}",
        *(workload.namespace, entry.quota, str(entry.place or "?"), str(len(entry.pods))),
        ",".join(f"{r}={short_amount(r, n)}" for r, n in sorted(entry.asks.items())) or "-",
        format_duration(age, rounded=True) if entry.since else "-",
        wait.reason,
        wait.outlook.starts_by or "-",
    ]
