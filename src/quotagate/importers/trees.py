"""From queues that each state some amounts to a tree that keeps the quota rules."""

from collections.abc import Iterable, Mapping, Sequence

from quotagate.api import keys
from quotagate.api.gpus.table import GPU
from quotagate.api.quotas.quota import EVERY_NAMESPACE, is_pod_resource
from quotagate.common.errors import InputError
from quotagate.common.quantities import ONE
from quotagate.engine.model.amounts import Amount, format_amount, is_cpu, total
from quotagate.importers.drafts import Draft, all_under
from quotagate.importers.fields import listed

USUAL_RESOURCES = ("cpu", "memory", GPU)

# A max cannot say "no limit", so it says more than any cluster has.
_MOST_CORES, _MOST_BYTES, _MOST_DEVICES = 10**6, 2**60, 10**15


def no_limit(resource: str) -> int:
    if is_cpu(resource):
        return _MOST_CORES * 1000
    return _MOST_BYTES if resource == "memory" else _MOST_DEVICES


def weights(nanos: int, resources: Iterable[str]) -> dict[str, Amount]:
    """In thousandths, so that a weight of 0.75 is whole. All zero would stand for max."""
    thousandths = max(nanos * 1000 // ONE, 1)
    return {name: thousandths * (1000 if is_cpu(name) else 1) for name in resources}


def pod_resources(amounts: Mapping[str, Amount], place: str, notes: list[str]) -> dict[str, Amount]:
    """Without the keys that count something else, such as pods or jobs."""
    others = [n for n in amounts if not is_pod_resource(n) or n.startswith("kube-queue/")]
    if others:
        notes.append(f"{place}: no equivalent for {listed(others)}, which no pod asks for")
    return {name: amount for name, amount in amounts.items() if name not in others}


def link(drafts: Mapping[str, Draft], parents: Mapping[str, str], notes: list[str]) -> list[Draft]:
    """Puts each under its parent, by name, and returns those at the top."""
    found = dict(drafts)
    for name, parent in parents.items():
        if parent not in found:
            notes.append(f"{parent}, the parent of {name}, is not given, so it gets no limit")
            found[parent] = Draft(parent, drafts[name].namespace)
        found[parent].children.append(found[name])
        found[parent].is_parent = True
    tops = [draft for name, draft in found.items() if name not in parents]
    if unreached := found.keys() - {draft.name for draft in all_under(tops)}:
        raise InputError(f"the parents of {listed(sorted(unreached))} form a cycle")
    return tops


def complete(
    tops: Sequence[Draft], system: str, notes: list[str], shared: Iterable[str] = ()
) -> None:
    """Gives every quota every resource that any names, since they all share one cluster.

    A max that is not stated is the parent's, and a parent's min is its children's.
    Weights are equal. `shared` are resources that the system divides even if no queue names them.
    """
    drafts = all_under(tops)
    named = {name for draft in drafts for name in (*draft.min, *draft.max)}.union(shared)
    resources = sorted(named or USUAL_RESOURCES)
    if unlimited := sorted({name for top in tops for name in resources if name not in top.max}):
        shown = ", ".join(f"{name}={format_amount(name, no_limit(name))}" for name in unlimited)
        notes.append(f"where {system} sets no limit, the max is {shown}")
    if named and not named.issuperset(USUAL_RESOURCES):
        notes.append(
            f"{system}'s queues set amounts of {listed(resources)} only, "
            "so other resources are neither limited nor shared"
        )
    for top in tops:
        top.max = {name: no_limit(name) for name in resources} | top.max
    for draft in drafts:
        for child in draft.children:
            child.max = draft.max | child.max
    for draft in reversed(drafts):
        _settle_min(draft, notes)
        draft.weight = weights(ONE, resources)


def open_to_all(tops: Sequence[Draft], system: str, notes: list[str]) -> None:
    for draft in all_under(tops):
        draft.allowed_namespaces = [EVERY_NAMESPACE]
    notes.append(
        f"as in {system}, a pod of any namespace may name any quota; to keep each team to its own, "
        f'replace the "{EVERY_NAMESPACE}" in {keys.ALLOWED_NAMESPACES} with its namespaces'
    )


def _settle_min(draft: Draft, notes: list[str]) -> None:
    below = total(child.min for child in draft.children)
    draft.min = below | draft.min
    for name, amount in draft.min.items():
        if amount > draft.max[name]:
            draft.min[name] = draft.max[name]
            notes.append(f"{draft.name}: its min of {name} is lowered to its max")
    if short := [name for name, amount in below.items() if amount > draft.min[name]]:
        for each in (draft, *draft.children):
            each.overbooked = True
        notes.append(
            f"{draft.name}: its children are promised more {listed(short)} than it is, so their "
            f"mins shrink in proportion; the label {keys.FORCE_UPDATE} allows that"
        )
