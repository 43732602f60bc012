"""`quotagate tree`."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import click

from quotagate.api.objects import Json
from quotagate.cli.inputs.following import showing_status
from quotagate.cli.options import completions
from quotagate.cli.render.terminal import fitted_table, heading, wrapped
from quotagate.cli.render.tree import render_bars, render_policies
from quotagate.status.cluster import ClusterStatus
from quotagate.status.selection import Selection
from quotagate.status.tree import QuotaTree

_MOST_WAITING_SHOWN = 15


class _Waiting(NamedTuple):
    pod: str
    quota: str
    reason: str
    message: str


@click.command("tree")
@click.argument("quota", required=False, shell_complete=completions.quota_names)
@click.option(
    "-r", "--resource", "resources", metavar="NAME", multiple=True, help="Show only this resource."
)
@showing_status
def command(
    status: ClusterStatus,
    must_exist: bool,
    namespace: str | None,
    output: str,
    quota: str | None,
    resources: Sequence[str],
) -> str | Json:
    """Show the quota tree, or the part under QUOTA: shares, use, loans and waiting pods.

    With -n, it shows the quotas that the namespace holds or uses. It uses the settings that
    `serve` runs with; any that you give win.

    \b
      quotagate tree --watch
      quotagate tree research -r nvidia.com/gpu
      quotagate tree -f quotas.yaml --capacity cpu=100
    """
    selection = Selection(quota, tuple(resources), namespace, must_exist)
    tree, shown = selection.tree_in(status), selection.resources_in(status.tree)
    waiting = [
        _Waiting(pod.key, entry.quota, *status.wait_of(pod)[:2])
        for entry in selection.queue_in(status)
        if not resources or entry.quota in tree.quotas
        for pod in entry.pods
    ]
    return (_text if output == "text" else _data)(tree, shown, waiting)


def _data(tree: QuotaTree, resources: Collection[str], waiting: list[_Waiting]) -> Json:
    quotas = {}
    for name in tree.under(tree.children[None]):
        each = tree.quotas[name]
        shown = [resource for resource in sorted(each.spec.max) if resource in resources]
        rare = {"other_trees": each.other_trees, "held_for_pods_to_come": each.to_come}
        figures = {"borrows": each.borrows, "lends": each.lends}
        figures |= {title: amounts for title, amounts in rare.items() if amounts}
        quotas[name] = {
            "parent": each.spec.parent,
            **each.columns(shown),
            **{title: {r: amounts.get(r, 0) for r in shown} for title, amounts in figures.items()},
            **({"policy": each.policy} if each.policy else {}),
        }
    return {"quotas": quotas, "waiting": [each._asdict() for each in waiting]}


def _text(tree: QuotaTree, resources: Collection[str], waiting: list[_Waiting]) -> str:
    if not tree.quotas:
        return "No quotas to show."
    bars = render_bars(tree, resources, Counter(each.quota for each in waiting))
    return "\n\n".join([bars, *render_policies(tree.policies), *_waiting_table(waiting)])


def _waiting_table(waiting: list[_Waiting]) -> list[str]:
    """One row for the pods of a quota that wait for one reason."""
    groups: dict[tuple[str, str], list[str]] = {}
    for each in waiting:
        groups.setdefault((each.quota, each.reason), []).append(each.pod)
    rows = [[quota, reason, str(len(pods)), pods[0]] for (quota, reason), pods in groups.items()]
    if not rows:
        return []
    lines = [
        heading("Waiting pods"),
        fitted_table(["QUOTA", "REASON", "PODS", "FIRST"], rows[:_MOST_WAITING_SHOWN], [2]),
    ]
    if rest := rows[_MOST_WAITING_SHOWN:]:
        lines.append(wrapped(f"and {len(rest)} more rows; -o json lists every pod"))
    return ["\n".join(lines)]
