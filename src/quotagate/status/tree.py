"""The whole tree of quotas, or a part of it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import NOTHING, Amounts, total
from quotagate.engine.model.objects import DEFAULT_QUOTA, RESERVED_QUOTAS, SYSTEM_QUOTA, QuotaSpec
from quotagate.engine.model.selectors import selects
from quotagate.kube.objects import Json
from quotagate.state.cluster import ClusterState
from quotagate.status.loans import loans_of
from quotagate.status.quotas import QuotaStatus, status_of


class QuotaTree(NamedTuple):
    quotas: Mapping[str, QuotaStatus]
    # Under None, the top of the tree.
    children: Mapping[str | None, list[str]]
    # The default and system quotas, and the broken ones, which hang nowhere.
    outside: tuple[QuotaStatus, ...] = ()
    broken: tuple[QuotaStatus, ...] = ()

    def under(self, names: Iterable[str]) -> Iterator[str]:
        """These and all below them, parents first."""
        for name in names:
            yield name
            yield from self.under(self.children.get(name, ()))

    def path(self, quota: str | None) -> list[str]:
        """From the top down. Empty for a quota that is not in this tree."""
        names: list[str] = []
        while quota and quota in self.quotas and quota not in names:
            names.insert(0, quota)
            quota = self.quotas[quota].spec.parent
        return names

    @property
    def policies(self) -> dict[str, Json]:
        return {name: each.policy for name, each in sorted(self.quotas.items()) if each.policy}

    def holding(self, to_come: Mapping[str, Amounts]) -> "QuotaTree":
        held = {n: s._replace(to_come=to_come[n]) for n, s in self.quotas.items() if n in to_come}
        return self._replace(quotas={**self.quotas, **held})


def tree_of_quotas(state: ClusterState) -> QuotaTree:
    engine = state.engine
    loans = at_once(loans_of(engine))
    status = partial(status_of, state, loans=loans, to_come={})
    quotas = {name: status(name) for name in loans}
    for name in engine.children(None):
        if taken := _taken_by_other_trees(engine, quotas[name].spec):
            quotas[name] = quotas[name]._replace(other_trees=taken)
    return QuotaTree(
        quotas,
        {name: engine.children(name) for name in (None, *quotas)},
        (status(DEFAULT_QUOTA), status(SYSTEM_QUOTA)),
        tuple(map(status, engine.quotas.keys() - quotas.keys() - {*RESERVED_QUOTAS})),
    )


def _taken_by_other_trees(engine: Engine, root: QuotaSpec) -> Amounts:
    if root.pool_nodes is None:
        return NOTHING
    nodes = {node.name for node in engine.nodes if selects(root.pool_nodes, node.labels)}
    members = {name for name, spec in engine.quotas.items() if spec.tree == root.tree}
    return total(
        pod.charge
        for pod in engine.pods()
        if pod.node in nodes
        and engine.is_admitted(pod.uid)
        and engine.quota_of(pod.uid) not in members
    )
