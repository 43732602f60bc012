"""Quotas on their way to becoming manifests."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from quotagate.api import keys
from quotagate.api.annotations import format_json, format_resource_list
from quotagate.api.flavors.flavor import API_VERSION
from quotagate.api.gpus.pods import cards_in_slices
from quotagate.api.gpus.table import GPU
from quotagate.api.objects import Json
from quotagate.api.quotas.quota import quota_manifest
from quotagate.common.errors import InputError, within
from quotagate.common.names import MAX_NAME, usable_name
from quotagate.common.quantities import parse_non_negative, to_amounts, to_quantities
from quotagate.engine.model.amounts import Amount, format_amount
from quotagate.engine.model.objects import MAX_DEPTH, RESERVED_QUOTAS


@dataclass(eq=False)
class Draft:
    name: str
    namespace: str
    min: dict[str, Amount] = field(default_factory=dict)
    max: dict[str, Amount] = field(default_factory=dict)
    children: list["Draft"] = field(default_factory=list)
    is_parent: bool = False
    weight: dict[str, Amount] = field(default_factory=dict)
    # The namespaces that it binds, and the only others that may name it.
    namespaces: list[str] = field(default_factory=list)
    allowed_namespaces: list[str] | None = None
    # The most of its min that others may use.
    lending_limit: dict[str, Amount] = field(default_factory=dict)
    # The rest of its QuotaPolicy's spec.
    policy: Json = field(default_factory=dict)
    # Its own min, or its parent's, is less than that of all the children.
    overbooked: bool = False

    def subtree(self, depth: int = 1) -> Iterator["Draft"]:
        """Parents first."""
        if depth > MAX_DEPTH:
            raise InputError(f"{self.name} is deeper than the limit of {MAX_DEPTH} levels")
        yield self
        for child in self.children:
            yield from child.subtree(depth + 1)

    @property
    def lends(self) -> bool:
        owned = (self.lending_limit.get(name) for name, amount in self.min.items() if amount)
        return not self.lending_limit or any(limit != 0 for limit in owned)


def all_under(tops: Iterable[Draft]) -> list[Draft]:
    """The tops too. Parents first."""
    return [draft for top in tops for draft in top.subtree()]


def read_amounts(field_name: str, value: object) -> dict[str, Amount]:
    with within(field_name):
        return to_amounts(parse_non_negative(value))


def tighter(one: dict[str, Amount], other: dict[str, Amount]) -> dict[str, Amount]:
    return one | {name: min(amount, one.get(name, amount)) for name, amount in other.items()}


def to_manifests(tops: Iterable[Draft], taken: Iterable[str], notes: list[str]) -> list[Json]:
    """Parents first, under names that are unique across namespaces. Then their policies."""
    drafts = all_under(tops)
    parents = {child: draft for draft in drafts for child in draft.children}
    names = {*RESERVED_QUOTAS, *taken}
    for draft in drafts:
        # A quota binds its namesake namespace, and pods that are bound to a parent never start.
        closed = {*names, draft.namespace} if draft.is_parent and _is_namesake(draft) else names
        name = _free_name(draft, parents.get(draft), closed)
        if name != draft.name:
            why = "is taken" if draft.name in closed else "is not one that a quota can have"
            notes.append(f"{draft.namespace}/{draft.name} is named {name}: its name {why}")
        if name == draft.namespace and name not in draft.namespaces:
            notes.append(
                f"{name} binds the namespace {name}, because it is stored in the namespace of its "
                "own name; to avoid that, give another with --namespace"
            )
        if GPU in draft.max and (cards := cards_in_slices(draft.max)):
            notes.append(
                f"{name}'s max of {GPU} also counts its slices of GPUs; to allow all of both, "
                f"raise it to {format_amount(GPU, draft.max[GPU] + cards)}"
            )
        draft.name = name
        names.add(name)
    quotas = [_quota(draft, parents.get(draft)) for draft in drafts]
    return [*quotas, *filter(None, map(_policy, drafts))]


def _is_namesake(draft: Draft) -> bool:
    return usable_name(draft.name) == draft.namespace


def _free_name(draft: Draft, parent: Draft | None, taken: set[str]) -> str:
    name, number = usable_name(draft.name), 1
    beside_parent = parent and parent.namespace == draft.namespace
    stem = f"{parent.name if parent and beside_parent else draft.namespace}-{name}"
    while name in taken or len(name) > MAX_NAME:
        suffix = f"-{number}" if number > 1 else ""
        name, number = stem[: MAX_NAME - len(suffix)].rstrip("-.") + suffix, number + 1
    return name


def _quota(draft: Draft, parent: Draft | None) -> Json:
    labels = {keys.PARENT: parent.name} if parent else {}
    if draft.is_parent:
        labels[keys.IS_PARENT] = "true"
    if not draft.lends:
        labels[keys.ALLOW_LENT] = "false"
    if draft.overbooked:
        labels[keys.FORCE_UPDATE] = "true"
    annotations = {}
    if draft.namespaces:
        annotations[keys.NAMESPACES] = format_json(draft.namespaces)
    if draft.allowed_namespaces is not None and not draft.is_parent:
        annotations[keys.ALLOWED_NAMESPACES] = format_json(draft.allowed_namespaces)
    if draft.weight:
        annotations[keys.SHARED_WEIGHT] = format_resource_list(draft.weight)
    bounds = {"min": draft.min, "max": draft.max}
    return quota_manifest(draft.name, draft.namespace, bounds, labels, annotations)


def _policy(draft: Draft) -> Json | None:
    limits = {name: n for name, n in draft.lending_limit.items() if n < draft.min.get(name, 0)}
    spec = draft.policy | (
        {"lendingLimit": to_quantities(limits)} if limits and draft.lends else {}
    )
    metadata = {"name": draft.name, "namespace": draft.namespace}
    manifest = {"apiVersion": API_VERSION, "kind": "QuotaPolicy", "metadata": metadata}
    return manifest | {"spec": spec} if spec else None
