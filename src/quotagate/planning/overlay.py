"""Laying objects over a cluster, as `kubectl apply` would."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from quotagate.api import keys
from quotagate.api.annotations import parse_object
from quotagate.api.objects import Json
from quotagate.api.policies.checks import OVERLAP
from quotagate.api.related import CLASS, SLICE
from quotagate.api.related import KINDS as RELATED_KINDS
from quotagate.common.errors import InputError
from quotagate.files.documents import Warn
from quotagate.files.sources import Source
from quotagate.planning.flavor_review import flavor_findings
from quotagate.planning.policies import applied
from quotagate.planning.policy_review import policy_findings
from quotagate.planning.scene import Scene
from quotagate.planning.skipped import warn_of_skipped
from quotagate.planning.snapshot import Snapshot, read_snapshot
from quotagate.state.files.job_pods import with_their_pods
from quotagate.state.files.quota_review import Finding, Review, pool_findings


def overlay(
    base: Scene,
    stored: Sequence[Source],
    edits: Sequence[Source],
    deletions: Iterable[str],
    warn: Warn,
) -> tuple[Scene, list[Finding]]:
    """The changed scene, and what the webhook would refuse. `stored` made the base."""
    warn_of_skipped(edits, base.reader.kinds, warn)
    if classes := _edited_classes(stored, edits):
        # A class decides the name under which the stored pods, quotas and policies count.
        edits = [*(edit for edit in edits if edit.kind != CLASS), *classes]
        again = read_snapshot(
            [*stored, *classes],
            base.reader,
            lambda _: None,
            live=True,
            capacity=base.policy.capacity,
        )
        base = replace(base, snapshot=again, reader=again.bound(base.reader))
    # New pods take their priority from the cluster's classes, and new nodes resize its pools.
    context = {*RELATED_KINDS, "PriorityClass"}
    if any(edit.kind in (CLASS, SLICE) for edit in edits):
        context.add("Node")
    if any(edit.kind in ("Node", CLASS, SLICE) for edit in edits):
        context.add("ElasticQuotaProfile")
    edited = {(edit.kind, edit.namespace, edit.name) for edit in edits}
    borrowed = [
        s for s in stored if s.kind in context and (s.kind, s.namespace, s.name) not in edited
    ]
    old, edits = base.snapshot, with_their_pods(edits, base.reader, warn)
    change = read_snapshot(
        [*borrowed, *edits], base.reader, warn, other_nodes=old.nodes, capacity=base.policy.capacity
    )
    quotas = {(source.namespace, source.name): source for source in old.quotas}
    change.quotas = [_applied(quotas.get((s.namespace, s.name)), s) for s in change.quotas]
    review = Review(base.reader, base.rules)
    review.adopt(old)
    findings = review.change(change, deletions, base.census()) + pool_findings(change, old)
    for finding in flavor_findings(change, old, review.index):
        warn(f"{finding.message} [{finding.problem.rule}]")
    for finding in policy_findings(change, old, review.index, base.now):
        if finding.problem.rule == OVERLAP:
            findings.append(finding)
        else:
            warn(f"{finding.message} [{finding.problem.rule}]")
    if review.order_matters and not findings:
        warn("some changes pass only after others: apply again until none is refused")
    return replace(
        base, snapshot=_joined(old, change, base.now, warn), quotas=review.index
    ), findings


def _edited_classes(stored: Sequence[Source], edits: Sequence[Source]) -> list[Source]:
    classes = {source.name: source for source in stored if source.kind == CLASS}
    return [_applied(classes.get(edit.name), edit) for edit in edits if edit.kind == CLASS]


def _joined(old: Snapshot, change: Snapshot, now: float, warn: Warn) -> Snapshot:
    made = {change.ownership.top(pod) for pod in change.pods if pod.owner}
    made &= {*change.ownership.owners, *(each for each in made if each.kind == "Deployment")}
    pods = {pod.key: pod for pod in old.pods if old.ownership.top(pod) not in made}
    for each in sorted(made & {old.ownership.top(pod) for pod in old.pods}):
        warn(f"{each} exists already, so this plan replaces it")
    for pod in change.pods:
        if pod.key in pods:
            warn(f"pod {pod.key} exists already, so this plan replaces it")
        pods[pod.key] = pod._replace(created=now, queued_at=None)
    return replace(
        old,
        pods=list(pods.values()),
        nodes=list({node.name: node for node in (*old.nodes, *change.nodes)}.values()),
        profiles=list({each.key: each for each in (*old.profiles, *change.profiles)}.values()),
        flavors=list({each.name: each for each in (*old.flavors, *change.flavors)}.values()),
        policies=applied(old.policies, change.policies),
        ownership=old.ownership.overlaid(change.ownership),
        pod_groups=old.pod_groups | change.pod_groups,
        budgets=[*old.budgets, *change.budgets],
    )


def _applied(stored: Source | None, edit: Source) -> Source:
    if stored is None:
        return edit
    last: Json = {}
    with suppress(InputError):
        last = parse_object(stored.metadata.get("annotations", {}).get(keys.LAST_APPLIED, ""), "")
    return Source(edit.origin, merged(stored.manifest, edit.manifest, last))


def merged(stored: Any, given: Any, last: Any = None) -> Any:
    """Maps merge. A key goes only if it was applied `last` time and is not given now."""
    if not isinstance(stored, dict) or not isinstance(given, dict):
        return given
    last = last if isinstance(last, dict) else {}
    kept = {key: value for key, value in stored.items() if key not in last}
    return kept | {key: merged(stored.get(key), new, last.get(key)) for key, new in given.items()}
