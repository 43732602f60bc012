"""Tells the engine of the stored quotas, and remembers what a tree in mid-change has let go of."""

from collections.abc import Callable, Iterable

from quotagate.api import keys
from quotagate.api.quotas.conflicts import as_enforced, nearest_stored
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Problem, Quota
from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.objects import RESERVED_QUOTAS, QuotaSpec, namespaces_of
from quotagate.state.store import EngineHolder


class TreeChanges:
    """`changed` is told each quota whose problems or spec changed, and if its namespaces may have.

    For `linger_seconds`, pods stay with a quota that was deleted or let their namespace go.
    """

    def __init__(
        self,
        index: QuotaIndex,
        holder: EngineHolder,
        rules: Rules,
        linger_seconds: float,
        changed: Callable[[str, bool], None],
    ) -> None:
        self.problems: dict[str, list[Problem]] = {}
        self._index = index
        self._holder = holder
        self._rules = rules
        self._linger_seconds = linger_seconds
        self._changed = changed
        self._specs: dict[str, QuotaSpec] = {}
        self._last_parents: dict[str, str | None] = {}
        self._deleted: set[str] = set()
        self._cyclic: set[str] = set()
        # What each was, and until when it lingers.
        self._lingering: dict[str, tuple[QuotaSpec, float]] = {}

    def refill(self) -> None:
        for spec in self._specs.values():
            self._holder.engine.set_quota(spec)

    def enforce(self, spec: QuotaSpec) -> None:
        self._specs[spec.name] = spec
        self._holder.engine.set_quota(spec)

    def notice(self, name: str, old: Quota | None) -> list[str]:
        """Call once the index has the change. Returns the names that `changed` was told."""
        new = self._index.get(name)
        if old and new and _stance(old) == _stance(new):
            return []
        if old and self._rules.warns and self._linger_seconds:
            self._maybe_linger(old, new)
        (self._deleted.discard if new else self._deleted.add)(name)
        told = [each for each in self._concerned(name, old, new) if self._settle(each)]
        self._let_go()
        return told

    def _concerned(self, name: str, old: Quota | None, new: Quota | None) -> Iterable[str]:
        """A quota that takes a namespace over comes before the one that lets it go."""
        index, found = self._index, {name: None}
        for spec in (each.spec for each in (old, new) if each):
            for namespace in namespaces_of(spec):
                found |= dict.fromkeys(index.claimants(namespace))
            found |= dict.fromkeys(filter(None, [spec.parent]))
        below = [name]
        for each in below:
            children = [child.name for child in index.children(each)]
            below += (child for child in children if child != name)
        found |= dict.fromkeys(below)
        # Where these stand depends on quotas that they do not name.
        is_parent = any(each.spec.is_parent for each in (old, new) if each)
        for each in (*self._cyclic, *(self._deleted if is_parent else ())):
            found |= dict.fromkeys((each, *(child.name for child in index.children(each))))
        return found | dict.fromkeys(self._lingering)

    def _settle(self, name: str) -> bool:
        index, rules = self._index, self._rules
        quota = index.get(name)
        problems = rules.conflicts(quota, index) if quota else []
        spec = quota.spec if quota else None
        if rules.warns and name not in RESERVED_QUOTAS:
            spec = self._while_changing(name, quota, problems)
        before, said = self._specs.get(name), self.problems.pop(name, [])
        if problems:
            self.problems[name] = problems
        if spec and spec != before:
            self.enforce(spec)
        elif before and not spec:
            del self._specs[name]
            self._holder.engine.remove_quota(name)
        if changed := spec != before or problems != said:
            rebound = spec != before and bool(namespaces_of(spec) or namespaces_of(before))
            self._changed(name, rebound)
        return changed

    def _while_changing(
        self, name: str, quota: Quota | None, problems: list[Problem]
    ) -> QuotaSpec | None:
        index, spec = self._index, None
        if quota:
            spec = as_enforced(quota, index, self._rules, self._last_parents)
            spec = spec._replace(unsettled=bool(problems))
            self._last_parents[name] = spec.parent
        (self._cyclic.add if index.cycle_of(name) else self._cyclic.discard)(name)
        if name not in self._lingering:
            return spec
        former = self._lingering[name][0]
        kept = self._unclaimed(former)
        if spec is None:
            above = nearest_stored(former.parent, index, self._last_parents)
            parent = above.name if above else None
            spec = former._replace(parent=parent, min=NOTHING, namespace="", namespaces=())
        elif not kept:
            return spec
        else:
            held = (
                f"it holds the pods of {', '.join(kept)} for up to {self._linger_seconds:g}s more"
            )
            problems.append(Problem("namespace-unclaimed", name, held, "quota"))
        return spec._replace(namespaces=(*spec.namespaces, *kept), is_parent=False, unsettled=True)

    def _unclaimed(self, former: QuotaSpec) -> list[str]:
        return sorted(each for each in namespaces_of(former) if not self._index.binder(each))

    def _maybe_linger(self, old: Quota, new: Quota | None) -> None:
        name, former = old.name, self._specs.get(old.name)
        if former is None or name in RESERVED_QUOTAS or old.flag(keys.FORCE_UPDATE):
            return
        lets_go = new is None or (not former.is_parent and self._unclaimed(old.spec))
        if lets_go and self._holder.engine.has_pods(name):
            self._lingering[name] = former, self._holder.now() + self._linger_seconds

    def follow_clock(self) -> bool:
        over = [name for name, (_, until) in self._lingering.items() if until <= self._holder.now()]
        for name in over:
            if self._lingering.pop(name, None):
                self._settle(name)
                self._let_go()
        return bool(over)

    def _let_go(self) -> None:
        index = self._index
        for name, (former, _) in list(self._lingering.items()):
            labelled = not index.get(name) and self._holder.engine.has_pods(name)
            if not (labelled or self._unclaimed(former)):
                del self._lingering[name]
                self._settle(name)
        needed = {self._last_parents.get(name) for name in self._deleted}
        needed |= {former.parent for former, _ in self._lingering.values()}
        for name in self._deleted - needed:
            if not any(index.children(name)):
                self._deleted.remove(name)
                self._last_parents.pop(name, None)


def _stance(quota: Quota) -> tuple[object, ...]:
    """All that is read here. Most events change only a quota's figures."""
    return quota.spec, quota.min, quota.max, quota.labels, quota.states_tree
