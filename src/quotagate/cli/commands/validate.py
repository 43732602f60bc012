"""`quotagate validate`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from quotagate.cli.inputs.files import read_files, sources_of
from quotagate.cli.options.cluster import Target, cluster_options
from quotagate.cli.options.settings import with_settings
from quotagate.cli.render.output import output_option, print_data, safe, warn
from quotagate.common.units import counted
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.files.other_systems import refuse_if_only_foreign
from quotagate.settings import decisions
from quotagate.settings.model import Values
from quotagate.validation.running import running_findings
from quotagate.validation.validate import Validation, Verdict

if TYPE_CHECKING:
    from quotagate.kube.client import Client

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
@click.option("--live", is_flag=True, help="Check the running installation and its cluster.")
@output_option
@cluster_options
@with_settings(decisions.SETTINGS, shown=_RULE_SETTINGS)
def command(
    files: Sequence[str],
    against: Sequence[str],
    delete: Sequence[str],
    live: bool,
    output: str,
    target: Target,
    settings: Values,
) -> None:
    """Check a quota tree, a change to one, or an installation. Exits 1 if it finds a problem.

    \b
      quotagate validate quotas/
      quotagate validate --live
      kubectl get elasticquotas,pods -A -o yaml | quotagate validate team.yaml --against -
      kubectl get eq,ns,nodes,pods,ds,deploy,sts,jobs,cronjobs -A -o yaml | quotagate validate -
      quotagate validate --against cluster.yaml --delete vision
    """
    if live and (files or against or delete):
        raise click.UsageError("--live takes no file: for a change, use `quotagate plan --live`")
    if live:
        verdict = _check_cluster(target, settings)
    else:
        verdict = _check(files, against, delete, settings, target.namespace)
    _print(verdict, output)
    if verdict.findings:
        raise SystemExit(1)


def _check_cluster(target: Target, settings: Values) -> Verdict:
    # The HTTP client is slow to import, and files have no use for it.
    from quotagate.cli.inputs.access import whole_cluster
    from quotagate.validation.installation import installation_findings

    async def check(client: "Client") -> Verdict:
        findings = await installation_findings(client, await target.home(client), warn)
        state = await whole_cluster(client, target, settings, may_be_absent=bool(findings))
        quotas = len(state.engine.quotas.keys() - set(RESERVED_QUOTAS))
        return Verdict(findings + running_findings(state), quotas, len(state.policies.policies()))

    return target.run(check)


def _check(
    files: Sequence[str],
    against: Sequence[str],
    delete: Sequence[str],
    settings: Values,
    namespace: str | None,
) -> Verdict:
    if not files and not delete:
        raise click.UsageError("give a FILE to check, --live, or --delete NAME with --against FILE")
    if delete and not files and not against:
        raise click.UsageError("--delete needs the quotas that exist: give --against FILE")
    if [*files, *against].count("-") > 1:
        raise click.UsageError("standard input (-) can be read only once")
    validation = Validation(settings, read_files(against, lambda _: None), warn)
    sources = sources_of(files, namespace)
    refuse_if_only_foreign(sources)
    return validation.check(sources, files, delete)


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
