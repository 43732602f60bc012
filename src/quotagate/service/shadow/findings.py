"""What would have been done: logged, counted, and the latest kept for the report."""

import logging
from collections import Counter, defaultdict, deque
from typing import Literal, get_args

import msgspec

from quotagate.kube.objects import Json
from quotagate.service import clock
from quotagate.service.metrics.registry import Metrics

log = logging.getLogger(__name__)

MOST_KEPT = 200

Action = Literal["admit", "gate", "refuse", "evict"]


class Finding(msgspec.Struct):
    action: Action
    kind: Literal["Pod", "ElasticQuota"]
    # As `namespace/name`.
    name: str
    quota: str
    reason: str
    message: str
    for_pod: str | None = None
    time: int = msgspec.field(default_factory=lambda: int(clock.now()))


class Findings:
    def __init__(self, metrics: Metrics) -> None:
        self._metric = metrics.shadow_actions
        self._since = int(clock.now())
        self._totals = Counter[Action](dict.fromkeys(get_args(Action), 0))
        self._by_quota = defaultdict[str, Counter[Action]](Counter)
        # Apart, so that a burst of gated pods does not push out an eviction.
        self._latest = {action: deque[Finding](maxlen=MOST_KEPT) for action in self._totals}

    def count(self, action: Action, quota: str, reason: str = "") -> None:
        self._totals[action] += 1
        self._by_quota[quota][action] += 1
        self._metric.labels(action, quota, reason).inc()

    def add(self, finding: Finding) -> None:
        self.count(finding.action, finding.quota, finding.reason)
        self._latest[finding.action].appendleft(finding)
        fields = {"action": finding.action, "quota": finding.quota, "reason": finding.reason}
        fields |= {"for_pod": finding.for_pod} if finding.for_pod else {}
        what = finding.action, finding.kind, finding.name, finding.message
        log.info("would %s %s %s: %s", *what, extra=fields)

    def report(self) -> Json:
        latest = (finding for kept in self._latest.values() for finding in kept)
        return {
            "since": self._since,
            "totals": dict(self._totals),
            "totals_by_quota": {quota: dict(each) for quota, each in self._by_quota.items()},
            "findings": sorted(latest, key=lambda finding: -finding.time),
        }
