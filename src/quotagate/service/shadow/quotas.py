"""Judges each change to a quota by the rules that the webhook would apply."""

from quotagate.api.quotas.quota import Quota
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.service.informers.live_state import LiveState
from quotagate.service.informers.pending_writes import replaced
from quotagate.service.shadow.findings import Finding, Findings


class QuotaJudge:
    def __init__(self, state: LiveState, findings: Findings) -> None:
        self._state = state
        self._findings = findings
        self._known: dict[str, Quota] = {}

    def notice(self, name: str) -> None:
        """What a list brings came in no known order, so only what the watch brings is judged."""
        old, new = self._known.pop(name, None), self._state.quotas.get(name)
        if new:
            self._known[name] = new
        if self._state.current and name not in RESERVED_QUOTAS and (quota := new or old):
            self._judge(quota, old, new)

    def _judge(self, quota: Quota, old: Quota | None, new: Quota | None) -> None:
        rules, census = self._state.rules, self._state.census()
        with replaced(self._state.quotas.index, {quota.name: old}) as before:
            if new is None:
                problems = rules.delete(quota.name, before, census)
            else:
                problems = rules.update(new, before, census) if old else rules.create(new, before)
        if problems:
            key, message = f"{quota.spec.namespace}/{quota.name}", "; ".join(map(str, problems))
            finding = Finding("refuse", "ElasticQuota", key, quota.name, problems[0].rule, message)
            self._findings.add(finding)
