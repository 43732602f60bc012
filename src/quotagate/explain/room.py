"""Where a limit is in the tree, how a share comes about, and who holds the room."""

from collections.abc import Iterable, Sequence

from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Limit
from quotagate.engine.model.objects import Pod
from quotagate.explain.answer import BindingLimit, Holder, Step
from quotagate.explain.subject import state_of
from quotagate.status.tree import QuotaTree

_MOST_HOLDERS = 8
_HOLDING = ("Released", "Unschedulable", "Starting", "Running", "Terminating")


def binding_limits(tree: QuotaTree, limits: Iterable[Limit]) -> list[BindingLimit]:
    return [
        BindingLimit(
            each.kind,
            each.quota,
            len(tree.path(each.quota)),
            each.resource,
            each.limit,
            each.taken,
            each.asked,
        )
        for each in limits
    ]


def share(engine: Engine, quota: str, resources: Iterable[str]) -> list[Step]:
    return [
        Step(
            *(resource, each.quota, each.total, each.siblings),
            *(each.siblings_min, each.siblings_want),
            *(each.min, each.floor, each.want, each.weight, each.runtime),
        )
        for resource in sorted(resources)
        for each in engine.divisions(quota, resource)
    ]


def holders_at_limits(engine: Engine, tree: QuotaTree, limits: Sequence[Limit]) -> list[Holder]:
    """For each resource, under the highest level that is full."""
    deepest_first = sorted(limits, key=lambda each: -len(tree.path(each.quota)))
    levels = {limit.resource: limit for limit in deepest_first}
    found = []
    for resource, limit in sorted(levels.items()):
        if limit.kind == "min":
            pinned = (pod for pod in engine.pods(limit.quota) if not pod.preemptible)
            found += largest_pods(pinned, resource)
        else:
            found += holders(engine, tree, limit.quota, [resource])
    return found


def holders(
    engine: Engine, tree: QuotaTree, level: str | None, resources: Iterable[str]
) -> list[Holder]:
    """The quotas at the bottom of the tree under a level, or a quota's own pods."""
    children = tree.children.get(level)
    if level is not None and not children:
        return [each for r in sorted(resources) for each in largest_pods(engine.pods(level), r)]
    if level is None:
        children = [n for n in children or () if tree.quotas[n].spec.pool_capacity is None]
    below = [tree.quotas[name] for name in tree.under(children or ())]
    leaves = [each for each in below if not tree.children[each.spec.name]]
    found = []
    for resource in sorted(resources):
        rows = [
            Holder(
                resource,
                each.spec.name,
                each.used.get(resource, 0),
                each.borrows.get(resource, 0),
                0 if each.spec.lend else each.idle(resource),
            )
            for each in leaves
        ]
        if level is None:
            rows += [Holder(resource, o.spec.name, o.used.get(resource, 0)) for o in tree.outside]
        found += _foremost(rows)
    return found


def largest_pods(pods: Iterable[Pod], resource: str) -> list[Holder]:
    holding = (pod for pod in pods if state_of(pod) in _HOLDING)
    return _foremost([Holder(resource, pod.key, pod.charge.get(resource, 0)) for pod in holding])


def _foremost(rows: list[Holder]) -> list[Holder]:
    """Borrowers first, then the largest. The last row may stand for all the rest."""
    rows = [row for row in rows if row.used or row.keeps_idle]
    rows.sort(key=lambda row: (-row.borrows, -row.used - row.keeps_idle, row.name))
    if len(rows) <= _MOST_HOLDERS:
        return rows
    shown, rest = rows[: _MOST_HOLDERS - 1], rows[_MOST_HOLDERS - 1 :]
    sums = map(sum, zip(*((row.used, row.borrows, row.keeps_idle) for row in rest), strict=True))
    return [*shown, Holder(rest[0].resource, f"({len(rest)} more)", *sums)]
