"""Everything that `validate` checks."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from quotagate.api.flavors.checks import UNKNOWN_FLAVOR
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.related import CLASS, NAMESPACE
from quotagate.files.documents import Warn
from quotagate.files.other_systems import kind_of
from quotagate.files.sources import Source
from quotagate.planning.flavor_review import flavor_findings
from quotagate.planning.policy_review import policy_findings
from quotagate.planning.scene import Scene
from quotagate.planning.skipped import warn_of_skipped
from quotagate.planning.snapshot import Snapshot, read_snapshot
from quotagate.settings import decisions
from quotagate.settings.build import build_policy, build_reader, build_rules
from quotagate.settings.model import Values
from quotagate.state.files.kinds import is_quota, is_read
from quotagate.state.files.quota_review import Finding, Review, pool_findings
from quotagate.state.files.tree_limits import outsized
from quotagate.validation import missing_limits
from quotagate.validation.held_back import HeldBack

_TEMPLATED = (
    *(("apps", kind) for kind in ("Deployment", "DaemonSet", "ReplicaSet")),
    ("batch", "CronJob"),
)
# These say nothing of whether a namespace has workloads.
_CONFIGURATION = ("ElasticQuota", "ElasticQuotaProfile", "QuotaPolicy")


@dataclass
class Verdict:
    findings: list[Finding]
    # How many were checked.
    quotas: int
    policies: int = 0
    # Worth knowing, and no failure.
    notes: list[str] = field(default_factory=list)


class Validation:
    def __init__(self, settings: Values, existing: Sequence[Source], warn: Warn) -> None:
        self._settings, self._existing, self._warn = settings, existing, warn
        self._reader = build_reader(settings)
        # What is wrong in the cluster already is not this change's doing.
        self._stored = read_snapshot(existing, self._reader, lambda _: None)

    def check(
        self, sources: Sequence[Source], paths: Sequence[str], deletions: Sequence[str]
    ) -> Verdict:
        settings, stored, kinds = self._settings, self._stored, self._reader.kinds
        if findings := outsized(sources, stored.quotas):
            return Verdict(findings, sum(map(is_quota, sources)) + len(deletions))
        warn_of_skipped(sources, kinds, self._warn, _TEMPLATED)
        findings, readable = self._check_names(sources)
        change = read_snapshot(
            [*self._other_classes(sources), *readable],
            self._reader,
            self._warn,
            other_nodes=stored.nodes,
            capacity=settings[decisions.CAPACITY],
        )
        # Workloads alone can be checked against the quotas that exist.
        has_subject = deletions or (stored.quotas and any(map(self._is_checked, sources)))
        if not has_subject and (nothing := missing_limits.no_quota(sources, paths, kinds)):
            findings += nothing
        elif paths and not (change.quotas or change.flavors or change.policies):
            self._warn("no ElasticQuota was found")

        reader, rules = change.bound(self._reader), build_rules(settings)
        review = Review(reader, rules)
        review.adopt(stored)
        before = QuotaIndex()
        for quota in review.index:
            before.put(quota)
        pods = Snapshot(pods=stored.pods + change.pods)
        scene = Scene(pods, review.index, build_policy(settings), reader, rules, pods.time)
        findings += review.change(change, deletions, scene.census()) + pool_findings(change, stored)
        findings += self._check_flavors(change, review.index)
        findings += policy_findings(change, stored, review.index, time.time())
        findings += self._check_lapses(sources, change, before, review.index)
        held_back, notes = self._check_workloads(sources, change, scene, before)
        findings += held_back
        if review.order_matters and not findings:
            self._warn("some changes pass only after others: apply again until none is refused")
        return Verdict(findings, len(change.quotas) + len(deletions), len(change.policies), notes)

    def _is_checked(self, source: Source) -> bool:
        return is_read(source, self._reader.kinds) or kind_of(source) in _TEMPLATED

    def _check_names(self, sources: Sequence[Source]) -> tuple[list[Finding], list[Source]]:
        """And the objects that can be read on: a Flavor's name is also that of a resource."""
        findings, readable = [], []
        for source in sources:
            found = missing_limits.invalid_names(source) if self._is_checked(source) else []
            findings += found
            if not (found and source.kind == "Flavor"):
                readable.append(source)
        return findings, readable

    def _other_classes(self, changed: Sequence[Source]) -> list[Source]:
        """The stored device classes say what the names in the changed quotas mean."""
        names = {source.name for source in changed if source.kind == CLASS}
        return [each for each in self._existing if each.kind == CLASS and each.name not in names]

    def _check_flavors(self, change: Snapshot, quotas: QuotaIndex) -> list[Finding]:
        findings = []
        has_flavors = change.flavors or self._stored.flavors
        for finding in flavor_findings(change, self._stored, quotas):
            # Flavors may well be kept in other files than these.
            if finding.problem.rule == UNKNOWN_FLAVOR and not has_flavors:
                self._warn(finding.message)
            else:
                findings.append(finding)
        return findings

    def _check_workloads(
        self, sources: Sequence[Source], change: Snapshot, scene: Scene, before: QuotaIndex
    ) -> tuple[list[Finding], list[str]]:
        """What would be held back, and what no quota holds."""
        stored = self._stored
        pods = {pod.key: pod for pod in (*stored.pods, *change.pods)}
        nodes = {node.name: node for node in (*stored.nodes, *change.nodes)}
        both = Snapshot(pods=list(pods.values()), nodes=list(nodes.values()))
        old = HeldBack(
            replace(scene, snapshot=stored, quotas=before), self._workloads(self._existing)
        )
        workloads = self._workloads([*self._existing, *sources])
        new = HeldBack(replace(scene, snapshot=both), workloads)
        # With no quota at all, every pod is outside.
        return list(new.findings(old)), list(new.notes()) if len(scene.quotas) else []

    def _workloads(self, sources: Sequence[Source]) -> list[Source]:
        """Of any kind, since a pod template tells as much in one that we do not know."""
        found = {(s.kind, s.namespace, s.name): s for s in sources if s.kind not in ("Pod", "Node")}
        return list(found.values())

    def _check_lapses(
        self, sources: Sequence[Source], change: Snapshot, before: QuotaIndex, after: QuotaIndex
    ) -> list[Finding]:
        stated = ((after.get(each.name), each.origin) for each in change.quotas)
        changed = [(quota, before.get(quota.name), origin) for quota, origin in stated if quota]
        supply = missing_limits.Supply((self._stored, change), self._settings[decisions.CAPACITY])
        findings = [
            *missing_limits.impossible_namespaces(changed),
            *missing_limits.unknown_resources(changed, supply),
        ]
        if not self._settings[decisions.BIND_NAMESPACES]:
            return findings
        given = [*self._existing, *sources]
        listed = {each.name for each in given if kind_of(each) == ("", NAMESPACE)}
        in_use = {
            each.namespace
            for each in given
            if "namespace" in each.metadata and each.kind not in _CONFIGURATION
        }
        namesakes = list(
            missing_limits.unbound_namesakes(changed, after, (listed | in_use).__contains__)
        )
        if listed or namesakes or not self._settings[decisions.RESTRICT_NAMESPACES]:
            return findings + namesakes
        suspects = list(missing_limits.out_of_reach(changed, in_use))
        if not (in_use or missing_limits.reaches_a_namespace(after)):
            return findings + suspects
        for suspect in suspects:
            self._warn(suspect.message)
        return findings
