"""The chosen part of the tree, and the pods that wait in it."""

from collections.abc import Collection
from typing import NamedTuple

from quotagate.api.objects import Json
from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import called
from quotagate.explain.inquiry import Evidence
from quotagate.explain.record import UNSAID
from quotagate.explain.room import path
from quotagate.explain.settling import best_statement, settled_waits
from quotagate.explain.subject import in_queue_order
from quotagate.status.quotas import Standings


class Choice(NamedTuple):
    quota: str | None = None
    resources: tuple[str, ...] = ()
    namespace: str | None = None
    must_exist: bool = True


class WaitingPod(NamedTuple):
    pod: str
    quota: str
    reason: str
    message: str


class Overview(NamedTuple):
    standings: Standings
    resources: Collection[str]
    waiting: list[WaitingPod]
    policies: dict[str, Json]

    def as_data(self) -> Json:
        quotas = {}
        for name in self.standings.under(self.standings.children[None]):
            each = self.standings.quotas[name]
            shown = [resource for resource in sorted(each.spec.max) if resource in self.resources]
            quotas[name] = {
                "parent": each.spec.parent,
                **each.columns(shown),
                "borrows": {resource: each.borrows(resource) for resource in shown},
                "lends": {resource: each.lends.get(resource, 0) for resource in shown},
            }
            if each.other_trees:
                quotas[name]["other_trees"] = {r: each.other_trees.get(r, 0) for r in shown}
            if name in self.policies:
                quotas[name]["policy"] = self.policies[name]
        return {"quotas": quotas, "waiting": [each._asdict() for each in self.waiting]}


def overview(evidence: Evidence, choice: Choice) -> Overview:
    """Raises InputError if the chosen quota or resource is not there."""
    engine = evidence.scene.engine()
    whole = evidence.standings(engine)
    resources = _resources(whole, choice)
    own = {each.name for each in evidence.report.quotas} if evidence.report else set()
    standings = _chosen(whole, choice, resources, engine, own)
    waiting = [
        each
        for each in _waiting(evidence, engine, choice.namespace)
        if not (choice.quota or choice.resources) or each.quota in standings.quotas
    ]
    policies = {n: each for n, each in evidence.policies(engine).items() if n in standings.quotas}
    return Overview(standings, resources, waiting, policies)


def _chosen(
    whole: Standings, choice: Choice, resources: Collection[str], engine: Engine, own: set[str]
) -> Standings:
    if not (choice.quota or choice.namespace or choice.resources):
        return whole
    if choice.must_exist and choice.quota and choice.quota not in whole.quotas:
        hint = did_you_mean(choice.quota, whole.quotas)
        raise InputError(f"no quota that you can see is named {quoted(choice.quota)}{hint}")
    tops = whole.children[None] if choice.quota is None else [choice.quota]
    names = set(whole.under(tops)) & whole.quotas.keys()
    if choice.resources:
        names = {n for n in names if not whole.quotas[n].spec.max.keys().isdisjoint(resources)}
    if namespace := choice.namespace:
        related = {engine.quota_of(pod.uid) for pod in engine.pods() if pod.namespace == namespace}
        related |= own | {name for name in names if whole.quotas[name].spec.namespace == namespace}
        related.add(engine.membership(namespace, None).quota)
        names &= {ancestor for name in related for ancestor in path(whole, name)}
    children = {
        n: [c for c in below if c in names] for n, below in {**whole.children, None: tops}.items()
    }
    return Standings({name: whole.quotas[name] for name in names}, children)


def _resources(whole: Standings, choice: Choice) -> Collection[str]:
    known = {resource for each in whole.quotas.values() for resource in each.spec.max}
    chosen = set()
    for name in choice.resources:
        matches = called(name, known)
        if choice.must_exist and not matches:
            limited = ", ".join(sorted(known)) or "nothing"
            raise InputError(f"no quota limits {quoted(name)}; they limit {limited}")
        chosen |= matches
    return chosen if choice.resources else known


def _waiting(evidence: Evidence, engine: Engine, namespace: str | None) -> list[WaitingPod]:
    pods = in_queue_order(pod for pod in engine.pods() if namespace in (None, pod.namespace))
    waits = settled_waits(evidence.scene, pods) if pods and evidence.is_whole else None
    found = []
    for pod in pods:
        said = evidence.statements.get(pod.uid)
        statement = best_statement(waits[pod.uid], said) if waits else said or UNSAID
        quota = pod.quota or engine.quota_of(pod.uid)
        found.append(WaitingPod(pod.key, quota, statement.reason, statement.message))
    return sorted(found, key=lambda each: each.quota)
