"""The rules that creating, changing or deleting a quota must keep."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.quotas.index import QuotaIndex, guarantee
from quotagate.api.quotas.quota import Problem, Quota
from quotagate.common.errors import quoted
from quotagate.common.quantities import Nanos, format_nanos
from quotagate.engine.model.amounts import FLAVOR_PREFIX, add_to
from quotagate.engine.model.objects import MAX_DEPTH, RESERVED_QUOTAS, ROOT_QUOTA, SYSTEM_QUOTA
from quotagate.engine.model.wording import some_of

MAX_QUOTAS = 20_000

# Koordinator lets these in. They are reported once the rules that it shares with us hold.
_OWN_FLAWS = ("namespaces-malformed", "annotation-malformed")

# Other objects are the cause, so a later write in the same apply may put them right.
_CONFLICTS = frozenset(
    (
        *("name-taken", "namespace-taken", "parent-missing", "parent-is-leaf", "cycle"),
        *("leaf-has-children", "parent-has-pods", "min-above-guaranteed", "tree-changed"),
        *("tree-differs-from-parent", "tree-differs-from-child"),
        *("max-keys-differ-from-parent", "max-keys-differ-from-child"),
        *("min-key-not-in-parent", "child-min-key-missing"),
        *("siblings-min-above-parent", "children-min-above-own"),
        *("delete-has-children", "delete-has-pods", "delete-has-bound-pods"),
    )
)

_TOO_DEEP = ("too-deep", f"the tree would be deeper than the limit of {MAX_DEPTH} levels")

# A rule's name, and what is wrong.
_Breaches = Iterator[tuple[str, str]]


class Census(NamedTuple):
    """Whether any pod..."""

    # ...has this quota in its name label;
    labelled: Callable[[str], bool]
    # ...is in this namespace;
    in_namespace: Callable[[str], bool]
    # ...that has not finished is charged to this quota.
    charged: Callable[[str], bool]


class Rules(NamedTuple):
    guarantee_usage: bool = False
    change_resource_keys: bool = False
    pods_in_parents: bool = False
    # Whether a quota that conflicts only with other objects is stored all the same.
    warns: bool = False

    def create(self, quota: Quota, index: QuotaIndex) -> list[Problem]:
        """`quota` has its defaults already."""
        if taken := index.get(quota.name):
            where = f"the name is taken by the quota in namespace {taken.spec.namespace}"
            return _problems(quota.name, [("name-taken", where)])
        if len(index) >= MAX_QUOTAS and quota.name not in RESERVED_QUOTAS:
            return [too_many_problem(quota.name, len(index) + 1)]
        return self._check(quota, None, index, ())

    def update(self, quota: Quota, index: QuotaIndex, census: Census) -> list[Problem]:
        old = index.get(quota.name)
        if old is None:
            return _problems(quota.name, [("quota-not-found", "there is no such quota")])
        if _shape(old) == _shape(quota):
            # So a quota that was stored against the rules can still get its status and labels.
            found = [*quota.flaws, *_problems(quota.name, _labels(quota, old))]
            if old.strict_keys != quota.strict_keys:
                found += _problems(quota.name, _strict(quota))
            return [problem for problem in found if problem not in old.flaws]
        if quota.name in (ROOT_QUOTA, SYSTEM_QUOTA):
            fixed = "it is reserved: its spec, its place in the tree and its namespaces are fixed"
            return _problems(quota.name, [("update-reserved", fixed)])
        return self._check(quota, old, index, self._transition(quota, old, index, census))

    def delete(self, name: str, index: QuotaIndex, census: Census) -> list[Problem]:
        return _problems(name, _deletion(name, index, census))

    def conflicts(self, quota: Quota, index: QuotaIndex) -> list[Problem]:
        """What is wrong between a stored quota and the others. This never walks its children."""
        if quota.name in RESERVED_QUOTAS:
            return []
        # The parent answers for the sum of its children's mins.
        passed_over = ["siblings-min-above-parent"]
        if self.warns and not quota.states_tree:
            passed_over.append("tree-differs-from-parent")
        found = [each for each in self._under_parent(quota, index) if each[0] not in passed_over]
        found += _taken_namespaces(quota, index)
        if not index.has_forced_child(quota.name):
            found += _children_min(quota, index)
        if cycle := index.cycle_of(quota.name):
            found.append(_cycle(cycle))
        return _problems(quota.name, found)

    def _check(
        self, quota: Quota, old: Quota | None, index: QuotaIndex, more: Iterable[tuple[str, str]]
    ) -> list[Problem]:
        found = [flaw for flaw in quota.flaws if flaw.rule not in _OWN_FLAWS]
        if quota.spec.fault and found[0].rule == "quantity-malformed":
            return found
        breaches = [*more, *_itself(quota, index), *_strict(quota)]
        breaches += [*self._under_parent(quota, index), *self._over_children(quota, index)]
        if self.guarantee_usage and not breaches:
            breaches += _guaranteed(quota, index)
        found += _problems(quota.name, breaches)
        ancestry = _problems(quota.name, _ancestry(quota, old, index))
        if found and ancestry:
            also = f"{found[0].detail}; also {ancestry[0]}"
            found[0] = found[0]._replace(detail=also)
        own_flaws = [flaw for flaw in quota.flaws if flaw.rule in _OWN_FLAWS]
        return found or [*ancestry, *own_flaws, *_problems(quota.name, _labels(quota, old))]

    def _transition(self, quota: Quota, old: Quota, index: QuotaIndex, census: Census) -> _Breaches:
        if quota.spec.tree != old.spec.tree:
            yield "tree-changed", f"tree-id is fixed at {_tree(old)}, and cannot be {_tree(quota)}"
        if old.spec.is_parent and not quota.spec.is_parent and (names := _children(quota, index)):
            yield "leaf-has-children", f"is-parent must stay true while it has children: {names}"
        if quota.spec.is_parent and not old.spec.is_parent and not self.pods_in_parents:
            used = [ns for ns in (quota.name, *old.spec.namespaces) if census.in_namespace(ns)]
            if used or census.labelled(quota.name):
                pods = f"namespace {used[0]} has pods" if used else "pods name it in their label"
                yield "parent-has-pods", f"it cannot become a parent while {pods}"

    def _under_parent(self, quota: Quota, index: QuotaIndex) -> _Breaches:
        if quota.spec.parent is None:
            return
        parent = index.get(quota.spec.parent)
        if parent is None:
            yield "parent-missing", f"its parent {quota.spec.parent} does not exist"
            return
        of = f"its parent {parent.name}"
        if not parent.spec.is_parent:
            yield "parent-is-leaf", f'{of} lacks the label {keys.IS_PARENT}: "true"'
        if parent.spec.tree != quota.spec.tree:
            yield (
                "tree-differs-from-parent",
                f"tree-id is {_tree(quota)}, but {of} has {_tree(parent)}",
            )
        if difference := self._max_keys(parent, quota):
            yield "max-keys-differ-from-parent", difference
        if extra := _plain(quota.min) - parent.min.keys():
            yield (
                "min-key-not-in-parent",
                f"min names {_list(extra)}, which the min of {of} does not",
            )
        total = index.children_min(parent.name, without=quota.name)
        add_to(total, quota.min)
        if not _waived(quota) and (excess := _excess(total, parent.min)):
            sums = f"its min and its siblings' add up to more than the min of {of}"
            yield "siblings-min-above-parent", f"{sums}: {excess}"

    def _over_children(self, quota: Quota, index: QuotaIndex) -> _Breaches:
        first: dict[str, str] = {}
        for child in index.children(quota.name):
            if child.spec.tree != quota.spec.tree:
                trees = f"tree-id is {_tree(quota)}, but its child {child.name} has {_tree(child)}"
                first.setdefault("tree-differs-from-child", trees)
            if difference := self._max_keys(quota, child):
                first.setdefault("max-keys-differ-from-child", difference)
            if extra := _plain(child.min) - quota.min.keys():
                lacks = f"min lacks {_list(extra)}, which the min of its child {child.name} names"
                first.setdefault("child-min-key-missing", lacks)
        yield from first.items()
        yield from _children_min(quota, index)

    def _max_keys(self, parent: Quota, child: Quota) -> str | None:
        above, below = _plain(parent.max), _plain(child.max)
        if below == above or (below <= above and self.change_resource_keys):
            return None
        how = "add a resource to the parent first, and remove it from the children first"
        return (
            f"the max of parent {parent.name} names {_list(above)}, but that of its child "
            f"{child.name} names {_list(below)}; "
            f"{how if self.change_resource_keys else f'with --change-resource-keys you can {how}'}"
        )


def lasting(problems: list[Problem], quota: Quota | None, old: Quota | None) -> list[Problem]:
    """What no change to another object can put right. A conflict may have hidden some of it."""
    found = [each for each in problems if each.rule not in _CONFLICTS]
    if found or quota is None or not problems:
        return found
    if quota.name in RESERVED_QUOTAS:
        return problems
    own = [*_itself(quota, QuotaIndex()), *_strict(quota), *_labels(quota, old)]
    if quota.spec.parent == quota.name:
        own.append(_cycle([quota.name]))
    return [*quota.flaws, *_problems(quota.name, own)]


def _children_min(quota: Quota, index: QuotaIndex) -> _Breaches:
    if not _waived(quota) and (excess := _excess(index.children_min(quota.name), quota.min)):
        yield "children-min-above-own", f"its children's mins add up to more than its own: {excess}"


def _taken_namespaces(quota: Quota, index: QuotaIndex) -> _Breaches:
    for namespace in quota.spec.namespaces:
        if others := index.listers(namespace) - {quota.name}:
            yield "namespace-taken", f"namespace {namespace} is listed by quota {_list(others)}"
            break


def _itself(quota: Quota, index: QuotaIndex) -> _Breaches:
    yield from _taken_namespaces(quota, index)
    if extra := _plain(quota.min) - quota.max.keys():
        yield "min-key-not-in-max", f"min names {_list(extra)}, which max does not"
    if excess := _excess(quota.min, quota.max):
        yield "min-above-max", f"min is above max: {excess}"


def _strict(quota: Quota) -> _Breaches:
    used = {name: quota.used[name] for name in quota.strict_keys if name in quota.used}
    because = f"({keys.STRICT_KEYS} lists it)"
    if missing := used.keys() - quota.max.keys():
        yield "strict-key-not-in-max", f"max must name {_list(missing)}, which is in use {because}"
    if excess := _excess(used, quota.max):
        yield "max-below-used", f"status.used would be above max: {excess} {because}"


def _labels(quota: Quota, old: Quota | None) -> _Breaches:
    """A label that was wrong before does not stand in the way of another change."""
    value = quota.labels.get(keys.IS_PARENT, "")
    if value not in ("", "true", "false") and not (old and old.labels.get(keys.IS_PARENT) == value):
        yield "is-parent-malformed", f'is-parent is {quoted(value)}, and must be "true" or "false"'
    if _is_nested_root(quota) and not (old and _is_nested_root(old)):
        yield (
            "nested-root",
            f"is-root is for the top of a tree, but its parent is {quota.spec.parent}",
        )


def _is_nested_root(quota: Quota) -> bool:
    return quota.flag(keys.IS_ROOT) and quota.spec.parent is not None


def _ancestors(quota: Quota, index: QuotaIndex) -> Iterator[Quota]:
    """Upwards, stopping short of a repeat, and at the limit of depth."""
    seen = {quota.name}
    while (name := quota.spec.parent) and name not in seen and (parent := index.get(name)):
        if len(seen) > MAX_DEPTH:
            return
        seen.add(name)
        yield (quota := parent)


def _ancestry(quota: Quota, old: Quota | None, index: QuotaIndex) -> _Breaches:
    if old and old.spec.parent == quota.spec.parent:
        return
    line = [quota, *_ancestors(quota, index)]
    if line[-1].spec.parent == quota.name:
        yield _cycle([each.name for each in line])
        return
    depth, level = len(line), list(index.children(quota.name))
    while level and depth <= MAX_DEPTH:
        depth += 1
        # The stored quota is among its own descendants if this change is what ends a cycle.
        level = [c for each in level for c in index.children(each.name) if c.name != quota.name]
    if depth > MAX_DEPTH:
        yield _TOO_DEEP


def too_deep_problem(name: str) -> Problem:
    return _problems(name, [_TOO_DEEP])[0]


def too_many_problem(name: str, count: int) -> Problem:
    limit = f"there would be {count} quotas, and the limit is {MAX_QUOTAS}"
    return _problems(name, [("too-many-quotas", limit)])[0]


def cycle_problem(names: list[str]) -> Problem:
    """For quotas that each have the next as parent, and the last the first."""
    return _problems(names[0], [_cycle(names)])[0]


def _cycle(names: list[str]) -> tuple[str, str]:
    if len(names) == 1:
        return "own-parent", "it names itself as its parent, which makes a cycle"
    shown = names if len(names) <= 10 else [*names[:9], "..."]
    return "cycle", f"its parents would form a cycle: {' -> '.join([*shown, names[0]])}"


def _guaranteed(quota: Quota, index: QuotaIndex) -> _Breaches:
    """Under guaranteed usage, a pool's quota may raise its min only into room nobody holds."""
    old = index.get(quota.name)
    needed, below = guarantee(quota), quota
    if not quota.spec.tree or _waived(quota) or (old and not _excess(needed, guarantee(old))):
        return
    excess = ""
    for parent in _ancestors(quota, index):
        total = index.children_guarantee(parent.name, without=below.name)
        add_to(total, needed)
        if not (excess := _excess(total, guarantee(parent))):
            return
        needed, below = guarantee(parent._replace(guaranteed=total)), parent
    if excess:
        held = f"with what others use or are guaranteed, {below.name} cannot cover its min"
        yield "min-above-guaranteed", f"{held}: {excess}"


def _deletion(name: str, index: QuotaIndex, census: Census) -> _Breaches:
    quota = index.get(name)
    if name in RESERVED_QUOTAS:
        yield "delete-reserved", "it is reserved, and cannot be deleted"
    elif quota is None:
        yield "quota-not-found", "there is no such quota"
    elif names := _children(quota, index):
        yield "delete-has-children", f"it still has children: {names}"
    elif census.labelled(name):
        yield "delete-has-pods", f"pods still have the label {keys.QUOTA_NAME}={name}"
    elif census.charged(name) and not quota.flag(keys.FORCE_UPDATE):
        yield (
            "delete-has-bound-pods",
            "pods are bound to it by their namespace, and would be left with no limit; "
            f"to delete it anyway, first label it {keys.FORCE_UPDATE}=true",
        )


def _shape(quota: Quota) -> tuple[object, ...]:
    spec = quota.spec
    return quota.min, quota.max, spec.parent, spec.is_parent, spec.tree, spec.namespaces


def _plain(amounts: Nanos) -> set[str]:
    """Its resources but for flavors, which any quota may name or leave out."""
    return {name for name in amounts if not name.startswith(FLAVOR_PREFIX)}


def _waived(quota: Quota) -> bool:
    return quota.flag(keys.FORCE_UPDATE) or quota.flag(keys.IS_ROOT)


def _excess(amounts: Nanos, limits: Nanos) -> str:
    return ", ".join(
        f"{name} {format_nanos(name, amounts[name])} > {format_nanos(name, limits[name])}"
        for name in sorted(amounts.keys() & limits.keys())
        if amounts[name] > limits[name]
    )


def _problems(name: str, breaches: Iterable[tuple[str, str]]) -> list[Problem]:
    return [Problem(rule, name, message, "quota") for rule, message in breaches]


def _tree(quota: Quota) -> str:
    return quoted(quota.spec.tree) if quota.spec.tree else "none"


def _children(quota: Quota, index: QuotaIndex) -> str:
    names = [child.name for child in index.children(quota.name)]
    return _list(names) if names else ""


def _list(names: Iterable[str]) -> str:
    return some_of(sorted(names), 8) or "nothing"
