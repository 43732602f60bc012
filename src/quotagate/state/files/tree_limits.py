"""Refusing a tree that is plainly past a limit, before the cost of reading each quota."""

from collections.abc import Iterable

from quotagate.api import keys
from quotagate.api.quotas import rules
from quotagate.engine.model.objects import MAX_DEPTH, RESERVED_QUOTAS
from quotagate.files.sources import Source
from quotagate.state.files.findings import Finding
from quotagate.state.files.kinds import is_quota


def outsized(sources: Iterable[Source], stored: Iterable[str] = ()) -> list[Finding]:
    """Looks at new quotas alone, by the names that are stored. The rules judge their sum."""
    known = {*RESERVED_QUOTAS, *stored}
    new = {each.name: each for each in sources if is_quota(each) and each.name not in known}
    if len(new) > rules.MAX_QUOTAS:
        name = list(new)[rules.MAX_QUOTAS]
        return [Finding(rules.too_many_problem(name, len(new)), new[name].origin)]
    level = {name for name, source in new.items() if _parent(source) not in new}
    children: dict[str | None, list[str]] = {}
    for name, source in new.items():
        children.setdefault(_parent(source), []).append(name)
    # From the top down, which never enters a cycle.
    for _ in range(MAX_DEPTH):
        level = {child for name in level for child in children.get(name, ())}
    return [Finding(rules.too_deep_problem(name), new[name].origin) for name in sorted(level)[:1]]


def _parent(source: Source) -> str | None:
    labels = source.metadata.get("labels")
    parent = labels.get(keys.PARENT) if isinstance(labels, dict) else None
    return parent if isinstance(parent, str) else None
