"""Before a window opens, a placeholder waits for the idle part of what its quota keeps.

It is nominated like any workload, so the loans are called in under the usual rules.
"""

from collections.abc import Iterable

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.objects import Pod


class Windows:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        # By quota and resource.
        self._placeholders: dict[Quota, dict[str, PodRecord]] = {}

    def terms_changed(self, quotas: Iterable[Quota]) -> None:
        for quota in quotas:
            if quota.terms.calls_in_loans or quota in self._placeholders:
                self._call_in_loans(quota, anew=True)

    def usage_changed(self, quotas: Iterable[Quota]) -> None:
        if self._placeholders:
            for quota in [quota for quota in quotas if quota in self._placeholders]:
                self._call_in_loans(quota, anew=False)

    def _call_in_loans(self, quota: Quota, *, anew: bool) -> None:
        """Once its room was free, a placeholder comes back only with new terms."""
        cache = self._cache
        old = {r: p for r, p in self._placeholders.pop(quota, {}).items() if cache.ledger.has(p)}
        calls = quota.terms.calls_in_loans and cache.tree.quotas.get(quota.name) is quota
        cache.tree.settle()
        new = {}
        for resource, account in quota.accounts.items():
            record = old.get(resource)
            idle = _idle(account, record) if calls else 0
            if idle > 0 and record and record.amounts[resource] == idle:
                new[resource] = old.pop(resource)
            elif idle > 0 and (anew or record):
                name = f"{resource} that quota {quota.name} keeps"
                uid = f"loan/{quota.name}/{resource}/{idle}"
                pod = Pod(uid, "", name, NOTHING, {resource: idle}, quota=quota.name)
                new[resource] = cache.add_placeholder(pod, quota)
        for record in old.values():
            cache.remove(record)
        if new:
            self._placeholders[quota] = new


def _idle(account: Account, placeholder: PodRecord | None) -> int:
    """Not counting what is held for the placeholder itself."""
    held = 0
    if placeholder and placeholder.nomination and placeholder.state is State.HELD:
        credit = placeholder.nomination.credit
        held = credit.pledged.get(account, 0) if credit else placeholder.amounts[account.resource]
    return account.kept - account.staying + held
