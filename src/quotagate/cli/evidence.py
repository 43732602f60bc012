"""What a cluster's objects say, for the commands that explain it."""

import time
from collections.abc import Sequence

from quotagate.cli.inputs.access import Access
from quotagate.cli.render.output import warn
from quotagate.cli.scenes import scene_of_cluster
from quotagate.engine.model.wording import instant
from quotagate.explain.causes import awaited_schedulers
from quotagate.explain.inquiry import Evidence
from quotagate.explain.record import statements
from quotagate.explain.victims import notices
from quotagate.files.sources import Source
from quotagate.state.files.kinds import is_quota
from quotagate.status.tenant import CONFIG_MAP, REFRESH_SECONDS, read_report, report_among


def evidence_of(access: Access, sources: Sequence[Source]) -> Evidence:
    """A tenant's quotas that it may not read come from the copy in its namespace."""
    report = None
    if copy := report_among(sources):
        report = read_report(copy.manifest)
        readable = {source.name for source in sources if is_quota(source)}
        copied = report.as_sources(copy.origin, copy.namespace)
        sources = [*sources, *(each for each in copied if each.name not in readable)]
    return Evidence(
        scene_of_cluster(sources, access.settings),
        access.reach.is_whole,
        statements(sources),
        statements(sources, "PodScheduled"),
        report=report,
        notices=notices(sources),
        awaited=awaited_schedulers(sources),
    )


def warn_of_partial_view(access: Access, evidence: Evidence) -> None:
    if evidence.is_whole:
        return
    report, namespace = evidence.report, access.namespace
    if report is None:
        warn(
            f"you may not list all pods, nodes and quotas, and namespace {namespace} has no "
            f"ConfigMap {CONFIG_MAP} that you can read, so its quotas may be missing here"
        )
    elif time.time() - report.time > 2 * REFRESH_SECONDS:
        warn(f"the figures are from {instant(report.time)}; quotagate may be down")
