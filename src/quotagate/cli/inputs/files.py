"""Reading the files that a command is given."""

import time
from collections.abc import Iterable, Sequence

import click

from quotagate.cli.errors import Failure
from quotagate.cli.render.output import safe, warn
from quotagate.engine.model.wording import instant
from quotagate.files.documents import Warn
from quotagate.files.sources import Source, read_sources
from quotagate.settings.build import build_reserved_quotas
from quotagate.settings.model import Values
from quotagate.state.cluster import ClusterState, state_for
from quotagate.state.files.apply import Applied, load_files
from quotagate.state.files.findings import Finding
from quotagate.state.files.job_pods import with_their_pods
from quotagate.state.files.kinds import warn_of_skipped
from quotagate.state.files.tree_limits import outsized

_QUIET_SECONDS = 2
# A tree that breaks one of these has no shares.
_FATAL_RULES = (
    *("name-taken", "cycle", "own-parent", "too-deep", "too-many-quotas"),
    *("min-negative", "max-negative"),
)
_CLUSTER_WIDE = ("Node", "PriorityClass", "Flavor", "QuotaTree")

files_option = click.option(
    "-f",
    "--filename",
    "files",
    type=click.Path(allow_dash=True),
    multiple=True,
    help="Read this file or folder, or - for standard input, and no cluster.",
)


def read_files(paths: Iterable[str], warn: Warn = warn) -> list[Source]:
    """Says how far it is every few seconds, since YAML is read at only a few MiB a second."""
    told = time.monotonic()

    def tell(origin: str, part: float) -> None:
        nonlocal told
        if time.monotonic() - told >= _QUIET_SECONDS:
            told = time.monotonic()
            click.echo(f"Reading {safe(origin)}: {part:.0%}", err=True)

    return read_sources(paths, warn, tell)


def sources_of(files: Sequence[str], namespace: str | None) -> list[Source]:
    """Objects that name no namespace go to the one that is given."""
    return [
        each.with_metadata(namespace=namespace)
        if namespace and each.kind not in _CLUSTER_WIDE and not each.metadata.get("namespace")
        else each
        for each in read_files(files)
    ]


def state_of_files(
    files: Sequence[str], settings: Values, namespace: str | None = None, date: float | None = None
) -> tuple[ClusterState, Applied]:
    """As a cluster with `serve` in it would be, once the files had been applied."""
    state, sources = state_for(settings), sources_of(files, namespace)
    state.date = time.time() if date is None else date
    report_findings(outsized(sources))
    warn_of_skipped(sources, state.reader.kinds, warn)
    sources = _dated(with_their_pods(sources, state.reader, warn), state.date)
    applied = load_files(state, sources, warn)
    report_applied(applied)
    for manifest in build_reserved_quotas(settings):
        if state.quotas.get(manifest["metadata"]["name"]) is None:
            state.quotas.set(state.reader.quota(manifest))
    state.finish()
    return state, applied


def _dated(sources: list[Source], date: float) -> list[Source]:
    """The pods tell what time it is. If none does, they are all created at this date."""
    if any(map(_tells_the_time, sources)):
        return sources
    now = instant(date)
    return [s.with_metadata(creationTimestamp=now) if s.kind == "Pod" else s for s in sources]


def _tells_the_time(source: Source) -> bool:
    if source.kind != "Pod":
        return False
    status = source.manifest.get("status")
    has_begun = isinstance(status, dict) and status.keys() & {"startTime", "conditions"}
    return bool(has_begun or source.metadata.get("creationTimestamp"))


def report_applied(applied: Applied) -> None:
    """A tree is refused whole, and an answer without it would mislead."""
    if refused := applied.tree_findings:
        more = f" (and {len(refused) - 1} more: see `quotagate validate`)" * (len(refused) > 1)
        raise Failure(f"{refused[0].message} [{refused[0].problem.rule}]{more}")
    report_findings(applied.findings)


def report_findings(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.problem.rule in _FATAL_RULES:
            raise Failure(f"{finding.message} [{finding.problem.rule}]")
    for finding in findings:
        warn(f"{finding.message} [{finding.problem.rule}]")
