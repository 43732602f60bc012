"""`quotagate queue`."""

from collections.abc import Sequence

import click

from quotagate.api.objects import Json
from quotagate.cli.commands import completion
from quotagate.cli.inputs.following import show, watch_option
from quotagate.cli.options.cluster import Target, cluster_options
from quotagate.cli.options.settings import with_settings
from quotagate.cli.render.output import output_option
from quotagate.cli.render.terminal import fitted_table
from quotagate.cli.render.tree import short_amount
from quotagate.cli.scenes import files_option
from quotagate.explain.inquiry import Evidence
from quotagate.explain.queues import Queued, queues
from quotagate.settings import decisions
from quotagate.settings.model import Values

_HEADER = ("WORKLOAD", "NAMESPACE", "QUOTA", "PLACE", "PODS", "SIZE", "AGE", "REASON", "STARTS BY")
# A unit is used from two of it on, as kubectl does.
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))


@click.command("queue")
@click.argument("quota", required=False, shell_complete=completion.quota_names)
@click.option(
    "-A",
    "--all-namespaces",
    is_flag=True,
    help="All that you may see, which is also what you get without -n.",
)
@watch_option
@files_option
@cluster_options
@output_option
@with_settings(decisions.SETTINGS, shown=(decisions.CAPACITY,))
def command(
    quota: str | None,
    all_namespaces: bool,
    watch: bool,
    files: Sequence[str],
    target: Target,
    output: str,
    settings: Values,
) -> None:
    """List the waiting workloads in order, of all quotas or of QUOTA and those under it.

    With -n, it lists one namespace's. `quotagate explain WORKLOAD` says more about one.

    \b
      quotagate queue -n vision
      quotagate queue research --watch
      quotagate queue -o json
    """
    namespace = None if all_namespaces else target.namespace

    def render(evidence: Evidence, must_exist: bool) -> str | Json:
        found = queues(evidence, quota, namespace, must_exist=must_exist)
        if output == "text":
            return _text(found, evidence.scene.now)
        return {"queue": [each.as_data() for each in found]}

    show(files, target, settings, render, output, watch=watch)


def _text(found: list[Queued], now: float) -> str:
    if not found:
        return "Nothing is waiting."
    rows = [
        [
            f"{each.workload.kind.lower()}/{each.workload.name}",
            *(each.workload.namespace, each.quota, str(each.place or "?"), str(each.pods)),
            ",".join(f"{r}={short_amount(r, n)}" for r, n in each.asks.items()) or "-",
            _age(now - each.since) if each.since else "-",
            each.reason,
            each.starts_by or "-",
        ]
        for each in found
    ]
    return fitted_table(_HEADER, rows, right=(3, 4))


def _age(seconds: float) -> str:
    unit, size = next(((u, size) for u, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{int(max(seconds, 0) // size)}{unit}"
