"""`quotagate tree`."""

from collections import Counter
from collections.abc import Sequence

import click

from quotagate.api.objects import Json
from quotagate.cli.commands import completion
from quotagate.cli.inputs.following import show, watch_option
from quotagate.cli.options.cluster import Target, cluster_options
from quotagate.cli.options.settings import with_settings
from quotagate.cli.render.output import output_option
from quotagate.cli.render.policies import render_policies
from quotagate.cli.render.terminal import fitted_table, heading, wrapped
from quotagate.cli.render.tree import render_bars
from quotagate.cli.scenes import files_option
from quotagate.explain.inquiry import Evidence
from quotagate.explain.overview import Choice, Overview, overview
from quotagate.settings import decisions
from quotagate.settings.model import Values

_MOST_WAITING_SHOWN = 15


@click.command("tree")
@click.argument("quota", required=False, shell_complete=completion.quota_names)
@click.option(
    "-r", "--resource", "resources", metavar="NAME", multiple=True, help="Show only this resource."
)
@watch_option
@files_option
@cluster_options
@output_option
@with_settings(decisions.SETTINGS, shown=(decisions.CAPACITY,))
def command(
    quota: str | None,
    resources: Sequence[str],
    watch: bool,
    files: Sequence[str],
    target: Target,
    output: str,
    settings: Values,
) -> None:
    """Show the quota tree, or the part under QUOTA: shares, use, loans and waiting pods.

    With -n, it shows the quotas that the namespace holds or uses. It uses the settings that
    `serve` runs with; any that you give win.

    \b
      quotagate tree --watch
      quotagate tree research -r nvidia.com/gpu
      quotagate tree -f quotas.yaml --capacity cpu=100
    """
    choice = Choice(quota, tuple(resources), target.namespace)

    def render(evidence: Evidence, must_exist: bool) -> str | Json:
        view = overview(evidence, choice._replace(must_exist=must_exist))
        if evidence.is_whole:
            view = view._replace(standings=view.standings.holding(evidence.scene.to_come()))
        return _text(view) if output == "text" else _data(view)

    show(files, target, settings, render, output, watch=watch)


def _data(view: Overview) -> Json:
    data = view.as_data()
    for name, shown in data["quotas"].items():
        if held := view.standings.quotas[name].to_come:
            shown["held_for_pods_to_come"] = {r: held.get(r, 0) for r in shown["used"]}
    return data


def _text(view: Overview) -> str:
    if not view.standings.quotas:
        return "No quotas to show."
    waiting = Counter(each.quota for each in view.waiting)
    bars = render_bars(view.standings, view.resources, waiting)
    return "\n\n".join([bars, *render_policies(view.policies), *_waiting(view)])


def _waiting(view: Overview) -> list[str]:
    """One row for the pods of a quota that wait for one reason."""
    groups: dict[tuple[str, str], list[str]] = {}
    for each in view.waiting:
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
