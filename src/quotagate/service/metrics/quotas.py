"""The gauges that are read off the books at each scrape, so a deleted quota leaves no series.

There are some forty for each quota. prometheus_client would take seconds over 10,000 quotas, in
one piece, so the text is written here, a few milliseconds at a time.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from quotagate.api import keys
from quotagate.api.annotations import parse_resource_list
from quotagate.common.errors import InputError
from quotagate.common.quantities import to_amounts
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amounts, is_cpu
from quotagate.engine.model.decisions import Figures
from quotagate.engine.model.objects import DEFAULT_QUOTA, ROOT_QUOTA, SYSTEM_QUOTA
from quotagate.service import clock
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.tasks import Pacer
from quotagate.status.loans import Lending, Use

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
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


async def quota_gauges(view: ClusterView) -> list[bytes]:
    """Pieces of Prometheus' text format. Empty if the books are rebuilt meanwhile."""
    scrape = _Scrape(view)
    await scrape.run()
    return scrape.pieces() if view.books.engine is scrape.engine else []


def weight_of(figures: Figures) -> Amounts:
    """The quotas outside every tree have no weight in the engine."""
    return figures.weight or figures.spec.weight or figures.spec.max


def label_text(**labels: str) -> str:
    return ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in labels.items())


class _Scrape:
    def __init__(self, view: ClusterView) -> None:
        self.engine: Engine = view.books.engine
        self._view = view
        self._pacer = Pacer()
        self._pieces: dict[str, list[bytes]] = {name: [] for name in _HELP}
        self._done: set[str] = set()

    def pieces(self) -> list[bytes]:
        pieces: list[bytes] = []
        for name, meaning in _HELP.items():
            pieces.append(f"# HELP {name} {meaning}\n# TYPE {name} gauge\n".encode())
            pieces += self._pieces[name]
        return pieces

    async def run(self) -> None:
        engine, trees = self.engine, dict[str, list[str]]({"": []})
        for name in engine.children(None):
            tree = engine.quotas[name].tree
            trees.setdefault(tree if engine.capacity(tree) else "", []).append(name)
        for tree, names in trees.items():
            self._add(_CAPACITY, label_text(tree=tree), engine.capacity(tree))
            await self._siblings(names, Lending())
        # Those that hang in no tree: the reserved quotas and the broken ones.
        for name in sorted(self._view.quota_names() - self._done):
            await self._siblings([name], Lending())
        self._pieces[_STRANDED].append(f"{_STRANDED} {len(self._view.pods.stranded)}\n".encode())

    async def _siblings(self, names: Iterable[str], lending: Lending) -> None:
        siblings = []
        for name in names:
            if self._exists(name) and name not in self._done:
                self._done.add(name)
                figures = self.engine.figures(name)
                use = Use.of(figures, self.engine.terms(name))
                siblings.append((figures, use))
                lending.add(use)
            await self._pacer.breathe()
        for figures, use in siblings:
            name, borrows, lends = figures.spec.name, use.borrowed, lending.lent(use)
            self._koordinators(figures)
            await self._waiting(name)
            if name not in (DEFAULT_QUOTA, SYSTEM_QUOTA):
                self._add(_BORROWED, label_text(quota=name), borrows)
                self._add(_LENT, label_text(quota=name), lends)
                if self._exists(name):
                    await self._siblings(self.engine.children(name), Lending(borrows, lends))
            await self._pacer.breathe()

    def _exists(self, name: str) -> bool:
        return name in self.engine.quotas or name in (DEFAULT_QUOTA, SYSTEM_QUOTA)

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
        if pool is not None and (root := self._view.quotas.index.get(figures.spec.name)):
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

    def _add(self, name: str, labels: str, values: Mapping[str, int], by: str = "resource") -> None:
        if values:
            lines = [
                f'{name}{{{labels},{by}="{key.translate(_ESCAPES)}"}} {value}\n'
                for key, value in values.items()
            ]
            self._pieces[name].append("".join(lines).encode())
