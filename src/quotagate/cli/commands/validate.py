"""`quotagate validate`."""

from collections.abc import Sequence

import click

from quotagate.cli.inputs.files import read_files
from quotagate.cli.options.settings import with_settings
from quotagate.cli.render.output import output_option, print_data, safe, warn
from quotagate.common.units import counted
from quotagate.files.other_systems import refuse_if_only_foreign
from quotagate.settings import decisions
from quotagate.settings.model import Values
from quotagate.validation.validate import Validation, Verdict

_RULE_SETTINGS = (
    decisions.GUARANTEE_USAGE,
    decisions.CHANGE_RESOURCE_KEYS,
    decisions.PODS_IN_PARENTS,
    decisions.CAPACITY,
    decisions.RESTRICT_NAMESPACES,
    decisions.SYSTEM_NAMESPACES,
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
      kubectl get eq,ns,nodes,pods,ds,deploy,sts,jobs,cronjobs -A -o yaml | quotagate validate -
      quotagate validate --against cluster.yaml --delete vision
    """
    if not files and not delete:
        raise click.UsageError("give a FILE to check, or --delete NAME with --against FILE")
    if delete and not files and not against:
        raise click.UsageError("--delete needs the quotas that exist: give --against FILE")
    if [*files, *against].count("-") > 1:
        raise click.UsageError("standard input (-) can be read only once")
    validation = Validation(settings, read_files(against, lambda _: None), warn)
    sources = read_files(files)
    refuse_if_only_foreign(sources)
    verdict = validation.check(sources, files, delete)
    _print(verdict, output)
    if verdict.findings:
        raise SystemExit(1)


def _print(verdict: Verdict, output: str) -> None:
    findings, policies = verdict.findings, verdict.policies
    if output != "text":
        print_data({"problems": [each.data for each in findings], "notes": verdict.notes}, output)
        return
    for finding in findings:
        click.echo(f"{click.style(finding.problem.rule, fg='red')}: {safe(finding.message)}")
        for fix in finding.fixes:
            click.echo(click.style(f"  {safe(fix)}", fg="cyan"))
    for note in verdict.notes:
        click.echo(f"Note: {safe(note)}")
    found = counted(len(findings), "problem") if findings else "No problems"
    also = f" and {counted(policies, 'policy', 'policies')}" if policies else ""
    click.echo(f"{found} in {counted(verdict.quotas, 'quota')}{also}.")
