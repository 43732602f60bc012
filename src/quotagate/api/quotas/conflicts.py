"""How a tree is enforced while it is applied piece by piece, under `--quota-rules warn`.

A quota that conflicts with others is `unsettled`, which keeps reclaim away from it. The rest keeps
the conflict from lifting a max, or from moving the shares of quotas that have no part in it.
"""

from collections.abc import Mapping

from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Quota
from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.amounts import FLAVOR_PREFIX, NOTHING
from quotagate.engine.model.objects import MAX_DEPTH, QuotaSpec, namespaces_of


def as_enforced(
    quota: Quota, index: QuotaIndex, rules: Rules, last_parents: Mapping[str, str | None]
) -> QuotaSpec:
    """`last_parents` says where each quota, deleted ones too, last stood in a sound tree."""
    spec = quota.spec
    if spec.parent is None:
        return spec._replace(min=NOTHING) if _is_superseded(spec, index) else spec
    line = _line_above(spec, index, last_parents)
    parent = line[0].name if line else None
    if parent != spec.parent or _is_superseded(spec, index):
        # No quota has set this min aside, so it would shrink the mins beside it.
        spec = spec._replace(parent=parent, min=NOTHING)
    if not line:
        return spec
    maximum = dict(spec.max)
    if not rules.change_resource_keys:
        for above in line:
            # A quota posts to its ancestors only what its own max names.
            missing = above.max.keys() - maximum.keys()
            maximum |= {r: above.max[r] for r in missing if not r.startswith(FLAVOR_PREFIX)}
    return spec._replace(max=maximum, tree=line[-1].tree)


def nearest_stored(
    name: str | None, index: QuotaIndex, last_parents: Mapping[str, str | None]
) -> Quota | None:
    """The quota of that name or, if it was deleted, the one that stood above it."""
    for _ in range(MAX_DEPTH):
        if name is None:
            break
        if found := index.get(name):
            return found
        name = last_parents.get(name)
    return None


def _line_above(
    spec: QuotaSpec, index: QuotaIndex, last_parents: Mapping[str, str | None]
) -> list[QuotaSpec]:
    """Nearest first. A quota in a cycle stays where it was."""
    line: list[QuotaSpec] = []
    seen = {spec.name}
    while len(line) <= MAX_DEPTH:
        name = last_parents.get(spec.name) if index.cycle_of(spec.name) else spec.parent
        above = nearest_stored(name, index, last_parents)
        if above is None or above.name in seen:
            break
        seen.add(above.name)
        line.append(spec := above.spec)
    return line


def _is_superseded(spec: QuotaSpec, index: QuotaIndex) -> bool:
    """Whether the pods of all its namespaces go to other quotas, as in the middle of a rename."""
    own = namespaces_of(spec)
    return bool(own) and not spec.is_parent and all(index.binder(n) != spec.name for n in own)
