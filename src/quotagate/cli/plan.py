"""`quotagate plan`."""

from collections.abc import Iterator, Sequence

import click

from quotagate.cli.errors import Failure
from quotagate.cli.options import with_settings
from quotagate.cli.outcome_view import outcome_data, render_outcome
from quotagate.cli.output import output_option, print_data, warn
from quotagate.cli.tree_view import render_tree
from quotagate.engine.amounts import format_amount
from quotagate.engine.engine import Engine
from quotagate.engine.values import RESERVED_QUOTAS
from quotagate.manifests.files import read_sources
from quotagate.manifests.objects import Json
from quotagate.planning.loading import load_engine
from quotagate.planning.playthrough import play_through, without_delays
from quotagate.planning.review import Finding, Review, pool_findings
from quotagate.planning.snapshot import Snapshot, read_snapshot
from quotagate.settings import decisions
from quotagate.settings.build import build_policy, build_reader, build_rules
from quotagate.settings.model import Values

# A tree that breaks one of these has no shares.
_FATAL_RULES = (
    *("name-taken", "cycle", "own-parent", "too-deep", "too-many-quotas"),
    *("min-negative", "max-negative"),
)
_COMMON_SETTINGS = (
    *(decisions.CAPACITY, decisions.SCALE_MIN, decisions.GUARANTEE_USAGE, decisions.RECLAIM),
    *(decisions.MIN_RUN_TIME, decisions.LEND_LEFTOVERS),
)


@click.command("plan")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@output_option
@with_settings(decisions.SETTINGS, shown=_COMMON_SETTINGS)
def command(files: Sequence[str], output: str, settings: Values) -> None:
    """Work out shares, and which pods would start, wait or go.

    Reads quotas, profiles, nodes, pods, PodGroups and disruption budgets from YAML or JSON files,
    folders, or - for standard input. It takes every setting of `serve` that shapes decisions.

    \b
      quotagate plan quotas.yaml pods.yaml --capacity cpu=100,memory=1Ti
      kubectl get elasticquotas,nodes,pods -A -o yaml | quotagate plan -
    """
    reader = build_reader(settings)
    snapshot = read_snapshot(read_sources(files, warn), reader, warn)
    review = Review(reader, build_rules(settings))
    _report(review.change(snapshot) + pool_findings(snapshot, Snapshot()))
    policy = without_delays(build_policy(settings))
    engine = load_engine(snapshot, (quota.spec for quota in review.index), policy, snapshot.time)
    for warning in _capacity_warnings(engine):
        warn(warning)
    # The shares come first: playing the decisions through changes them.
    if output == "text":
        click.echo(render_tree(engine))
        click.echo(render_outcome(play_through(engine, snapshot.time)), nl=False)
    else:
        print_data(_shares(engine) | outcome_data(play_through(engine, snapshot.time)), output)


def _report(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.problem.rule in _FATAL_RULES:
            raise Failure(f"{finding.message} [{finding.problem.rule}]")
    for finding in findings:
        warn(f"{finding.message} [{finding.problem.rule}]")


def _capacity_warnings(engine: Engine) -> Iterator[str]:
    tops = [engine.quotas[name] for name in engine.children(None)]
    if not tops:
        yield "no ElasticQuota was found"
    limited = {name for spec in tops if spec.pool_capacity is None for name in spec.max}
    if missing := sorted(limited - engine.capacity().keys()):
        yield f"the capacity of {', '.join(missing)} is 0: give nodes that have it, or --capacity"
    for resource, (mins, left) in engine.squeezed().items():
        yield (
            f"pods outside every quota leave {format_amount(resource, max(left, 0))} {resource} "
            f"for mins that add up to {format_amount(resource, mins)}"
        )


def _shares(engine: Engine) -> Json:
    quotas = {}
    for name in sorted(engine.quotas.keys() - set(RESERVED_QUOTAS)):
        figures = engine.figures(name)
        columns = {"request": figures.request, "used": figures.used, "runtime": figures.runtime}
        quotas[name] = {
            title: {resource: column.get(resource, 0) for resource in sorted(figures.spec.max)}
            for title, column in columns.items()
        }
    return {"quotas": quotas}
