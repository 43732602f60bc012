"""Which quotas a namespace may call its own."""

from collections.abc import Iterable

from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import RESERVED_QUOTAS, namespaces_of

MOST_QUOTAS = 100


class Tenancy:
    """Those that bind it or are opened to it by name, and those that its pods have used.

    A quota that it has used stays its own for as long as it may use it, so that a team can still
    see its usage when no pod runs.
    """

    def __init__(self) -> None:
        self._namespaces: dict[str, set[str]] = {}
        self._quotas: dict[str, set[str]] = {}

    @property
    def namespaces(self) -> set[str]:
        return set(self._quotas)

    def quotas_of(self, namespace: str) -> list[str]:
        return sorted(self._quotas.get(namespace, ()))[:MOST_QUOTAS]

    def look_at(self, engine: Engine, quota: str, also: Iterable[str] = ()) -> set[str]:
        """Returns the namespaces that have the quota, or had it until now.

        `also` may be forged: a namespace gets no quota that its pods could not name anyway.
        """
        before, after = self._namespaces.pop(quota, set()), set[str]()
        spec = engine.quotas.get(quota)
        if spec and quota not in RESERVED_QUOTAS:
            users = {pod.namespace for pod in engine.pods(quota)}.union(before, also)
            # The namespace that only stores it is seldom a team's.
            after = namespaces_of(spec) | (set(spec.open_to or ()) - {spec.namespace})
            after |= {each for each in users - after if _may_use(engine, each, quota)}
        if after:
            self._namespaces[quota] = after
        for namespace in after - before:
            self._quotas.setdefault(namespace, set()).add(quota)
        for namespace in before - after:
            self._quotas[namespace].remove(quota)
            if not self._quotas[namespace]:
                del self._quotas[namespace]
        return before | after


def _may_use(engine: Engine, namespace: str, quota: str) -> bool:
    refusal = engine.membership(namespace, quota).refusal
    return refusal is None or refusal.reason is Reason.BROKEN_QUOTA
