"""Quotas that divide the same room."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from quotagate.common.steps import Steps
from quotagate.engine.model.objects import RESERVED_QUOTAS, QuotaSpec

# Their parent, or None and the name of their tree.
FamilyKey = tuple[str | None, str]
Families = dict[FamilyKey, list[QuotaSpec]]


def family_of(spec: QuotaSpec) -> FamilyKey:
    in_own_tree = spec.parent is None and spec.pool_capacity is not None
    return spec.parent, spec.tree if in_own_tree else ""


def families_of(quotas: Iterable[QuotaSpec]) -> Steps[Families]:
    families: Families = defaultdict(list)
    for spec in quotas:
        if spec.name not in RESERVED_QUOTAS:
            families[family_of(spec)].append(spec)
        yield
    return dict(families)


def ancestry(name: str, find: Callable[[str], QuotaSpec | None]) -> Iterator[QuotaSpec]:
    """The quota and those above it, as far as they exist and do not repeat."""
    seen = set()
    while name not in seen and (spec := find(name)):
        yield spec
        seen.add(name)
        name = spec.parent or ""
