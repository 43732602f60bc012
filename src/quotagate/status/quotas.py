"""Where each quota stands: from an engine, or from what `serve` wrote on the quotas."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.annotations import parse_resource_list
from quotagate.api.pools.profile import ROOT_MAX
from quotagate.api.quotas.quota import Quota
from quotagate.common.errors import InputError
from quotagate.common.quantities import parse_quantity, to_amounts
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import FLAVOR_PREFIX, NOTHING, Amounts, total
from quotagate.engine.model.decisions import Figures
from quotagate.engine.model.objects import DEFAULT_QUOTA, RESERVED_QUOTAS, SYSTEM_QUOTA, QuotaSpec
from quotagate.engine.model.selectors import selects
from quotagate.status.loans import Lending, Use, family_of
from quotagate.status.tenant import TenantReport


class Standing(NamedTuple):
    spec: QuotaSpec
    request: Amounts
    used: Amounts
    runtime: Amounts
    # `min` after scaling.
    floor: Amounts
    # The part of its idle min that others are using.
    lends: Amounts = NOTHING
    # The capacity of its tree, where that is known.
    capacity: Amounts = NOTHING
    # For the root of a pool: what other trees' pods take of its nodes.
    other_trees: Amounts = NOTHING
    # What replaces its min while a window is open.
    window_min: Amounts = NOTHING
    # Room that is held for pods to come. It is not in `used`.
    to_come: Amounts = NOTHING

    def columns(self, resources: Collection[str]) -> dict[str, Amounts]:
        found = {"min": self.spec.min, "max": self.spec.max, "request": self.request}
        found |= {"used": self.used, "runtime": self.runtime}
        return {title: {r: each.get(r, 0) for r in resources} for title, each in found.items()}

    def borrows(self, resource: str) -> int:
        minimum = self.window_min.get(resource, self.spec.min.get(resource, 0))
        return max(self.used.get(resource, 0) - minimum, 0)

    def idle(self, resource: str) -> int:
        return max(self.floor.get(resource, 0) - self.used.get(resource, 0), 0)


class Standings(NamedTuple):
    quotas: Mapping[str, Standing]
    # Under None, the top of the tree.
    children: Mapping[str | None, list[str]]
    # The default and system quotas.
    outside: tuple[Standing, ...] = ()

    def under(self, names: Iterable[str]) -> Iterator[str]:
        """These and all below them, parents first."""
        for name in names:
            yield name
            yield from self.under(self.children.get(name, ()))

    def holding(self, to_come: Mapping[str, Amounts]) -> "Standings":
        """With each quota's room for pods to come, which a new engine does not hold yet."""
        held = {n: s._replace(to_come=to_come[n]) for n, s in self.quotas.items() if n in to_come}
        return self._replace(quotas={**self.quotas, **held})


def standings_of(engine: Engine) -> Standings:
    quotas: dict[str, Standing] = {}
    children: dict[str | None, list[str]] = {None: engine.children(None)}

    def visit(names: list[str], lending: Lending, capacity: Amounts) -> None:
        family = [engine.figures(name) for name in names]
        uses = [Use.of(figures, engine.terms(figures.spec.name)) for figures in family]
        for use in uses:
            lending.add(use)
        for name, figures, use in zip(names, family, uses, strict=True):
            lends = lending.lent(use)
            quotas[name] = _standing(figures)._replace(
                lends=lends, capacity=capacity, window_min=engine.terms(name).min
            )
            children[name] = engine.children(name)
            visit(children[name], Lending(use.borrowed, lends), capacity)

    trees = defaultdict(list)
    for name in children[None]:
        trees[family_of(engine.quotas[name])].append(name)
    for tree, names in trees.items():
        visit(names, Lending(), engine.capacity(tree))
    for name in children[None]:
        if taken := _taken_by_other_trees(engine, quotas[name].spec):
            quotas[name] = quotas[name]._replace(other_trees=taken)
    outside = tuple(_standing(engine.figures(name)) for name in (DEFAULT_QUOTA, SYSTEM_QUOTA))
    return Standings(quotas, children, outside)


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


def _standing(figures: Figures) -> Standing:
    spec = naming_its_flavors(figures.spec, figures.request)
    return Standing(spec, figures.request, figures.used, figures.runtime, figures.floor)


def naming_its_flavors(spec: QuotaSpec, request: Amounts = NOTHING) -> QuotaSpec:
    """A flavor that it asks for and does not limit is shown too, with the max that means none."""
    asked = (name for name, amount in (*spec.min.items(), *request.items()) if amount)
    unlimited = {n: parse_quantity(ROOT_MAX, n) for n in asked if n.startswith(FLAVOR_PREFIX)}
    return spec._replace(max={**unlimited, **spec.max}) if unlimited else spec


def reported_standings(quotas: Iterable[Quota], report: TenantReport | None) -> Standings:
    """For somebody who sees some quotas, and not the pods and nodes behind their figures."""
    found = {q.name: _reported(q) for q in quotas if q.name not in RESERVED_QUOTAS}
    if report:
        for own in report.quotas:
            if own.name in found:
                found[own.name] = found[own.name]._replace(
                    lends=own.lends, window_min=own.window_min, to_come=own.to_come
                )
    children: dict[str | None, list[str]] = {None: []}
    for name in sorted(found):
        parent = found[name].spec.parent
        children.setdefault(parent if parent in found else None, []).append(name)
    return Standings(found, children)


def _reported(quota: Quota) -> Standing:
    def annotation(key: str) -> Amounts:
        with suppress(InputError):
            return to_amounts(parse_resource_list(quota.annotations.get(key, "{}")))
        return NOTHING

    request, runtime = annotation(keys.REQUEST), annotation(keys.RUNTIME)
    return Standing(
        naming_its_flavors(quota.spec, request),
        request,
        to_amounts(quota.used),
        runtime,
        quota.spec.min,
    )
