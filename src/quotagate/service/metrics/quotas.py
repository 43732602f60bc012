"""The gauges that are read off the state at each scrape, so a deleted quota leaves no series."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from contextlib import suppress

from quotagate.api import keys
from quotagate.api.annotations import parse_resource_list
from quotagate.common.errors import InputError
from quotagate.common.quantities import to_amounts
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amount, Amounts, is_cpu
from quotagate.engine.model.decisions import Figures
from quotagate.engine.model.objects import RESERVED_QUOTAS, ROOT_QUOTA
from quotagate.service import clock
from quotagate.service.metrics.text import Family, label_text
from quotagate.service.tasks import Pacer, paced
from quotagate.state.cluster import ClusterState
from quotagate.status.loans import loans_of, tree_of

_STATUS = "scheduler_elastic_quota_status"
_SPEC = "scheduler_elastic_quota_spec"
_WEIGHT = "koord_manager_webhook_quota_shared_weight"
_BORROWED = "quotagate_borrowed"
_LENT = "quotagate_lent"
_WAITING = "quotagate_waiting_pods"
_LONGEST_WAIT = "quotagate_longest_wait_seconds"
_CAPACITY = "quotagate_capacity"
_STRANDED = "quotagate_stranded_pods"
_HELP = {
    _STATUS: "A quota's figures, by field: millicores for cpu, base units otherwise.",
    _SPEC: "A quota's min, max and sharedWeight.",
    _WEIGHT: "A quota's weight, with cpu in whole cores.",
    _BORROWED: "What a quota uses above its min.",
    _LENT: "The part of a quota's idle min that others use.",
    _WAITING: "Pods that wait.",
    _LONGEST_WAIT: "The age of the oldest pod that waits.",
    _CAPACITY: "What a tree of quotas divides.",
    _STRANDED: "Pods that are pending under koord-scheduler and must be created again.",
}


async def quota_gauges(state: ClusterState, stranded: Sized = ()) -> Iterable[bytes]:
    """Pieces of Prometheus' text format. Empty if the books are rebuilt meanwhile."""
    scrape = _Scrape(state)
    await scrape.run()
    scrape.families[_STRANDED].add(len(stranded))
    families = scrape.families.values() if state.engine is scrape.engine else ()
    return (piece for family in families for piece in family.pieces())


def weight_of(figures: Figures) -> Amounts:
    """The quotas outside every tree have no weight in the engine."""
    return figures.weight or figures.spec.weight or figures.spec.max


class _Scrape:
    def __init__(self, state: ClusterState) -> None:
        self.engine: Engine = state.engine
        self.families = {name: Family(name, meaning) for name, meaning in _HELP.items()}
        self._state = state
        self._pacer = Pacer()

    async def run(self) -> None:
        engine = self.engine
        for tree in sorted({"", *(tree_of(engine.quotas[top]) for top in engine.children(None))}):
            self._add(_CAPACITY, label_text(tree=tree), engine.capacity(tree))
        loans = await paced(loans_of(engine))
        for name in sorted(self._state.quota_names()):
            if name in engine.quotas or name in RESERVED_QUOTAS:
                self._koordinators(engine.figures(name))
                await self._waiting(name)
            if loan := loans.get(name):
                self._add(_BORROWED, label_text(quota=name), loan.borrows)
                self._add(_LENT, label_text(quota=name), loan.lends)
            await self._pacer.breathe()

    def _koordinators(self, figures: Figures) -> None:
        spec, weight = figures.spec, weight_of(figures)
        labels = label_text(
            name=spec.name,
            tree=spec.tree,
            is_parent=str(spec.is_parent).lower(),
            parent=spec.parent or ROOT_QUOTA,
        )
        written = {"min": spec.min, "max": spec.max, "sharedWeight": weight}
        for field, amounts in written.items():
            self._add(_SPEC, f'{labels},field="{field}"', amounts)
        for field, amounts in (written | self._status(figures)).items():
            self._add(_STATUS, f'{labels},field="{field}"', amounts)
        whole = {name: -(-n // 1000) if is_cpu(name) else n for name, n in weight.items()}
        self._add(_WEIGHT, label_text(elasticquota_name=spec.name), whole, "resource_name")

    def _status(self, figures: Figures) -> dict[str, Amounts]:
        status = {
            "used": figures.used,
            "runtime": figures.runtime,
            "request": figures.request,
            "child-request": figures.child_request,
            "non-preemptible-request": figures.non_preemptible_request,
            "non-preemptible-used": figures.non_preemptible_used,
        }
        if self.engine.policy.guarantee_usage:
            status |= {"guaranteed": figures.guaranteed, "allocated": figures.allocated}
        pool = figures.spec.pool_capacity
        if pool is not None and (root := self._state.quotas.get(figures.spec.name)):
            with suppress(InputError):
                text = root.annotations.get(keys.UNSCHEDULABLE_RESOURCE) or "{}"
                unschedulable = to_amounts(parse_resource_list(text))
                status["unschedulable-resource"] = dict.fromkeys(pool, 0) | dict(unschedulable)
        return status

    async def _waiting(self, quota: str) -> None:
        engine, now = self.engine, clock.now()
        counts, oldest = Counter[str](), dict[str, float]()
        for group in engine.waiting_groups(quota):
            if wait := engine.why(group[0], now):
                created = (pod.created for pod in map(engine.pod, group) if pod)
                counts[wait.reason] += len(group)
                oldest[wait.reason] = min(oldest.get(wait.reason, now), min(created, default=now))
            await self._pacer.breathe()
        ages = {reason: round(now - created) for reason, created in oldest.items()}
        self._add(_WAITING, label_text(quota=quota), counts, "reason")
        self._add(_LONGEST_WAIT, label_text(quota=quota), ages, "reason")

    def _add(
        self, name: str, labels: str, values: Mapping[str, Amount], by: str = "resource"
    ) -> None:
        self.families[name].add_each(labels, values, by)
