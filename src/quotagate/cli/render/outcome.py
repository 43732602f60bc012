"""Which pods would start, wait or be evicted: as text, and as data."""

from collections.abc import Sequence

import click

from quotagate.api.objects import Json
from quotagate.cli.render.terminal import fitted_table
from quotagate.common.units import counted
from quotagate.simulation.what_if import Outcome
from quotagate.status.queue import quota_shown
from quotagate.status.tree import QuotaTree

_MAX_ROWS = 50


def shares_data(tree: QuotaTree) -> Json:
    quotas = {}
    for each in sorted((*tree.quotas.values(), *tree.broken), key=lambda each: each.spec.name):
        columns = each.columns(sorted({*each.spec.max, *each.runtime}))
        quotas[each.spec.name] = {title: columns[title] for title in ("request", "used", "runtime")}
    return {"quotas": quotas}


def outcome_data(outcome: Outcome) -> Json:
    start = [
        {"pod": each.pod.key, "quota": each.quota}
        | ({"flavor": ",".join(each.flavors)} if each.flavors else {})
        for each in outcome.start
    ]
    wait = [
        {
            "pod": pod.key,
            "quota": quota_shown(pod, quota),
            "reason": str(wait.reason),
            "message": wait.message,
        }
        for pod, quota, wait in outcome.wait
    ]
    go = [
        {
            "pod": each.pod.key,
            "quota": each.quota,
            "reason": str(each.cause),
            "for": each.for_pod.key if each.for_pod else None,
            "message": each.message,
        }
        | ({"to": each.to_node} if each.to_node else {})
        for each in outcome.go
    ]
    lists: Json = {"start": start, "wait": wait, "go": go}
    return {name: sorted(rows, key=lambda row: row["pod"]) for name, rows in lists.items()}


def render_outcome(outcome: Outcome) -> str:
    """Empty if no pod is affected. Each section starts with a blank line."""
    data = outcome_data(outcome)
    flavor = ["flavor"] if any(each.flavors for each in outcome.start) else []
    moved = [row for row in data["go"] if "to" in row]
    evicted = [row for row in data["go"] if "to" not in row]
    return (
        _section("start", data["start"], ("pod", "quota", *flavor))
        + _section("wait", data["wait"], ("pod", "quota", "reason", "message"))
        + _section("be evicted", evicted, ("pod", "quota", "reason", "for"))
        + _section("be moved", moved, ("pod", "quota", "to", "for"))
    )


def _section(verb: str, rows: list[Json], columns: Sequence[str]) -> str:
    if not rows:
        return ""
    title = click.style(f"{counted(len(rows), 'pod')} would {verb}", bold=True)
    cells = [[row.get(column) or "-" for column in columns] for row in rows[:_MAX_ROWS]]
    more = f"and {len(rows) - _MAX_ROWS} more; -o json lists all\n" if rows[_MAX_ROWS:] else ""
    return f"\n{title}\n{fitted_table([column.upper() for column in columns], cells)}\n{more}"
