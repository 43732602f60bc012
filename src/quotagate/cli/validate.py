"""`quotagate validate`."""

import time
from collections.abc import Sequence

import click

from quotagate.cli.options import with_settings
from quotagate.cli.output import output_option, print_data, safe, warn
from quotagate.cli.reading import read_files
from quotagate.manifests.files import Source
from quotagate.manifests.flavor_checks import UNKNOWN_FLAVOR
from quotagate.manifests.foreign import refuse_if_only_foreign
from quotagate.manifests.related import CLASS
from quotagate.planning.flavor_review import flavor_findings
from quotagate.planning.outsized import outsized
from quotagate.planning.policy_review import policy_findings
from quotagate.planning.review import Finding, Review, pool_findings
from quotagate.planning.scene import Scene
from quotagate.planning.snapshot import Snapshot, read_snapshot
from quotagate.planning.sorting import is_quota
from quotagate.settings import decisions
from quotagate.settings.build import build_policy, build_reader, build_rules
from quotagate.settings.model import Values

_RULE_SETTINGS = (
    decisions.GUARANTEE_USAGE,
    decisions.CHANGE_RESOURCE_KEYS,
    decisions.PODS_IN_PARENTS,
)


@click.command("validate")
@click.argument("files", nargs=-1, type=click.Path(allow_dash=True), metavar="[FILE...]")
@click.option(
    "--against",
    multiple=True,
    metavar="FILE",
    help="The quotas and pods that exist. A quota of the same namespace and name is an update.",
)
@click.option("--delete", multiple=True, metavar="NAME", help="Check deleting this quota.")
@output_option
@with_settings(decisions.SETTINGS, shown=_RULE_SETTINGS)
def command(
    files: Sequence[str],
    against: Sequence[str],
    delete: Sequence[str],
    output: str,
    settings: Values,
) -> None:
    """Check a quota tree, or a change to one. Exits 1 if a rule is broken.

    \b
      quotagate validate quotas/
      kubectl get elasticquotas,pods -A -o yaml | quotagate validate team.yaml --against -
      quotagate validate --against cluster.yaml --delete vision
    """
    if not files and not delete:
        raise click.UsageError("give a FILE to check, or --delete NAME with --against FILE")
    if delete and not files and not against:
        raise click.UsageError("--delete needs the quotas that exist: give --against FILE")
    if [*files, *against].count("-") > 1:
        raise click.UsageError("standard input (-) can be read only once")
    reader = build_reader(settings)
    # What is wrong in the cluster already is not this change's doing.
    existing = read_files(against, lambda _: None)
    stored = read_snapshot(existing, reader, lambda _: None)
    sources = read_files(files)
    refuse_if_only_foreign(sources)
    if findings := outsized(sources, stored.quotas):
        _print(findings, sum(map(is_quota, sources)) + len(delete), output)
        raise SystemExit(1)
    change = read_snapshot(
        [*_other_classes(existing, sources), *sources],
        reader,
        warn,
        other_nodes=stored.nodes,
        capacity=settings[decisions.CAPACITY],
    )
    if files and not (change.quotas or change.flavors or change.policies):
        warn("no ElasticQuota was found")
    reader, rules = change.bound(reader), build_rules(settings)
    review = Review(reader, rules)
    review.adopt(stored)
    pods = Snapshot(pods=stored.pods + change.pods)
    census = Scene(pods, review.index, build_policy(settings), reader, rules, pods.time).census()
    findings = review.change(change, delete, census) + pool_findings(change, stored)
    for finding in flavor_findings(change, stored, review.index):
        # Flavors may well be kept in other files than these.
        if finding.problem.rule == UNKNOWN_FLAVOR and not (change.flavors or stored.flavors):
            warn(finding.message)
        else:
            findings.append(finding)
    findings += policy_findings(change, stored, review.index, time.time())
    if review.order_matters and not findings:
        warn("some changes pass only after others: apply again until none is refused")
    _print(findings, len(change.quotas) + len(delete), output, len(change.policies))
    if findings:
        raise SystemExit(1)


def _other_classes(existing: Sequence[Source], changed: Sequence[Source]) -> list[Source]:
    """The stored device classes say what the names in the changed quotas mean."""
    names = {source.name for source in changed if source.kind == CLASS}
    return [source for source in existing if source.kind == CLASS and source.name not in names]


def _print(findings: list[Finding], checked: int, output: str, policies: int = 0) -> None:
    if output != "text":
        problems = [each.problem._replace(message=each.message)._asdict() for each in findings]
        print_data({"problems": problems}, output)
        return
    for finding in findings:
        click.echo(f"{click.style(finding.problem.rule, fg='red')}: {safe(finding.message)}")
    found = _count(len(findings), "problem") if findings else "No problems"
    also = f" and {policies} {'policy' if policies == 1 else 'policies'}" if policies else ""
    click.echo(f"{found} in {_count(checked, 'quota')}{also}.")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
