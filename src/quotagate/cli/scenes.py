"""Getting a scene from files or from a cluster, for the commands that answer questions."""

import time
from collections.abc import Sequence

import click

from quotagate.cli.errors import Failure
from quotagate.cli.inputs.files import read_files
from quotagate.cli.render.output import warn
from quotagate.files.sources import Source
from quotagate.planning.flavor_review import flavor_findings
from quotagate.planning.policy_review import policy_findings
from quotagate.planning.scene import Scene
from quotagate.planning.skipped import warn_of_skipped
from quotagate.planning.snapshot import Snapshot, read_snapshot
from quotagate.settings.build import build_policy, build_reader, build_rules
from quotagate.settings.decisions import CAPACITY
from quotagate.settings.model import Values
from quotagate.state.files.job_pods import with_their_pods
from quotagate.state.files.quota_review import Finding, Review, pool_findings
from quotagate.state.files.tree_limits import outsized

# A tree that breaks one of these has no shares.
_FATAL_RULES = (
    *("name-taken", "cycle", "own-parent", "too-deep", "too-many-quotas"),
    *("min-negative", "max-negative"),
)

_CLUSTER_WIDE = ("Node", "PriorityClass", "Flavor")

files_option = click.option(
    "-f",
    "--filename",
    "files",
    type=click.Path(allow_dash=True),
    multiple=True,
    help="Read this file or folder, or - for standard input, and no cluster.",
)


def sources_of(files: Sequence[str], namespace: str | None) -> list[Source]:
    """Objects that name no namespace go to the one that is given."""
    return [
        each.with_metadata(namespace=namespace)
        if namespace and each.kind not in _CLUSTER_WIDE and not each.metadata.get("namespace")
        else each
        for each in read_files(files)
    ]


def scene_of_files(files: Sequence[str], settings: Values, namespace: str | None = None) -> Scene:
    reader, rules = build_reader(settings), build_rules(settings)
    sources = sources_of(files, namespace)
    report_findings(outsized(sources))
    warn_of_skipped(sources, reader.kinds, warn)
    sources = with_their_pods(sources, reader, warn)
    snapshot = read_snapshot(sources, reader, warn, capacity=settings[CAPACITY])
    reader = snapshot.bound(reader)
    review = Review(reader, rules)
    report_findings(review.change(snapshot) + pool_findings(snapshot, Snapshot()))
    report_findings(list(flavor_findings(snapshot, Snapshot(), review.index)))
    date = time.time()
    report_findings(list(policy_findings(snapshot, Snapshot(), review.index, date)))
    return Scene(snapshot, review.index, build_policy(settings), reader, rules, snapshot.time, date)


def scene_of_cluster(sources: Sequence[Source], settings: Values) -> Scene:
    reader, rules = build_reader(settings), build_rules(settings)
    # What is odd about stored objects is for serve to report, and not what was asked.
    snapshot = read_snapshot(
        sources, reader, lambda _: None, live=True, capacity=settings[CAPACITY]
    )
    reader = snapshot.bound(reader)
    review = Review(reader, rules)
    review.adopt(snapshot)
    now = max(time.time(), snapshot.time)
    return Scene(snapshot, review.index, build_policy(settings), reader, rules, now)


def report_findings(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.problem.rule in _FATAL_RULES:
            raise Failure(f"{finding.message} [{finding.problem.rule}]")
    for finding in findings:
        warn(f"{finding.message} [{finding.problem.rule}]")
