"""`quotagate plan`."""

from collections.abc import Iterator, Sequence
from datetime import UTC

import click

from quotagate.api.policies.policy import parse_time
from quotagate.cli.inputs.files import state_of_files
from quotagate.cli.options import completions
from quotagate.cli.options.cluster import Target, cluster_options
from quotagate.cli.options.settings import with_settings
from quotagate.cli.render.outcome import outcome_data, render_outcome, shares_data
from quotagate.cli.render.output import output_option, print_data, warn
from quotagate.cli.render.tree import render_policies, render_tree
from quotagate.common.errors import within
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import FLAVOR_PREFIX, format_amount
from quotagate.settings import decisions
from quotagate.settings.model import Values
from quotagate.simulation.what_if import Playthrough
from quotagate.status.cluster import ClusterStatus

_COMMON_SETTINGS = (
    *(decisions.CAPACITY, decisions.SCALE_MIN, decisions.GUARANTEE_USAGE, decisions.RECLAIM),
    *(decisions.MIN_RUN_TIME, decisions.LEND_LEFTOVERS),
)


@click.command("plan")
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True), metavar="FILE...")
@click.option(
    "--live",
    is_flag=True,
    help="Try the files on the cluster, and print the difference. It changes nothing, and exits "
    "1 if the cluster would refuse the change. --kubeconfig, --context and --delete imply it.",
)
@click.option(
    "--delete",
    metavar="NAME",
    multiple=True,
    help="See what deleting this quota from the cluster would do.",
    shell_complete=completions.quota_names,
)
@click.option(
    "--at",
    metavar="TIME",
    help="The time for budgets and windows, such as 2027-01-08T18:00:00Z. By default, now.",
)
@cluster_options
@output_option
@with_settings(decisions.SETTINGS, shown=_COMMON_SETTINGS)
def command(
    files: Sequence[str],
    live: bool,
    delete: Sequence[str],
    at: str | None,
    target: Target,
    output: str,
    settings: Values,
) -> None:
    """Show shares, and which pods would start, wait or be evicted.

    Reads quotas, nodes, pods, Jobs and the like from YAML or JSON files, folders, or - for standard
    input. A new job needs no pods: they are made from its manifest. It takes every setting of
    `serve` that shapes decisions.

    \b
      quotagate plan quotas.yaml pods.yaml --capacity cpu=100,memory=1Ti
      quotagate plan --live edited-quota.yaml
      quotagate plan --live my-job.yaml
    """
    live = live or bool(delete or target.kubeconfig or target.context)
    if not files and not delete:
        raise click.UsageError("give a FILE to plan, or - for standard input")
    with within("--at"):
        date = parse_time(at, UTC) if at else None
    if live:
        from quotagate.cli.commands.plan_live import plan_live

        plan_live(files, delete, target, output, settings, date)
        return
    state, _ = state_of_files(files, settings, target.namespace, date)
    for warning in _capacity_warnings(state.engine):
        warn(warning)
    tree = ClusterStatus(state).tree
    if output == "text":
        click.echo("\n\n".join([render_tree(tree), *render_policies(tree.policies)]))
        click.echo(render_outcome(Playthrough(state).run().outcome()), nl=False)
    else:
        data = shares_data(tree) | outcome_data(Playthrough(state).run().outcome())
        print_data(data | ({"policies": tree.policies} if tree.policies else {}), output)


def _capacity_warnings(engine: Engine) -> Iterator[str]:
    tops = [engine.quotas[name] for name in engine.children(None)]
    if not tops:
        yield "no ElasticQuota was found"
    limited = {name for spec in tops if spec.pool_capacity is None for name in spec.max}
    limited = {name for name in limited if not name.startswith(FLAVOR_PREFIX)}
    if missing := sorted(limited - engine.capacity().keys()):
        yield f"the capacity of {', '.join(missing)} is 0: give nodes that have it, or --capacity"
    for resource, (mins, left) in engine.squeezed().items():
        yield (
            f"pods outside every quota leave {format_amount(resource, max(left, 0))} {resource} "
            f"for mins that add up to {format_amount(resource, mins)}"
        )
