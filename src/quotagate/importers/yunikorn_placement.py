"""YuniKorn's placement rules, and the queues that they create for namespaces."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from quotagate.api.annotations import parse_quantity_texts
from quotagate.api.objects import Fields
from quotagate.common.errors import within
from quotagate.engine.model.amounts import Amount
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft, read_amounts
from quotagate.importers.fields import listed, metadata_of
from quotagate.importers.trees import pod_resources

ROOT = "root"

_DOMAIN = "yunikorn.apache.org/"
_QUOTA, _GUARANTEED = _DOMAIN + "namespace.quota", _DOMAIN + "namespace.guaranteed"
# The older form of the quota.
_OLD_QUOTA = {name: f"{_DOMAIN}namespace.max.{name}" for name in ("cpu", "memory")}
_MAX_APPS, _PARENT = _DOMAIN + "namespace.maxApps", _DOMAIN + "parentqueue"
# YuniKorn's admission controller leaves these pods to the default scheduler.
_BYPASSED = "kube-system"


class Rule(Fields):
    name: str
    value: str = ""
    create: bool = False
    parent: "Rule | None" = None

    def is_tag(self, tag: str) -> bool:
        return (self.name.lower(), self.value.lower()) == ("tag", tag)


class Bounds(NamedTuple):
    min: dict[str, Amount]
    max: dict[str, Amount]


class Namespace(NamedTuple):
    name: str
    # From its annotations. YuniKorn takes amounts that are 0 throughout for none.
    bounds: Bounds | None
    parent_queue: str


def states_amounts(source: Source) -> bool:
    annotations = source.metadata.get("annotations")
    known = {_QUOTA, _GUARANTEED, *_OLD_QUOTA.values()}
    return isinstance(annotations, dict) and not known.isdisjoint(annotations)


def read_namespace(source: Source, notes: list[str]) -> Namespace:
    def amounts(key: str, otherwise: Mapping[str, str]) -> dict[str, Amount]:
        with within(f"annotation {key}"):
            written = parse_quantity_texts(said[key]) if said.get(key) else otherwise
        found = read_amounts(f"annotation {key}", dict(written))
        found = pod_resources(found, f"{source.place}: {key}", notes)
        return found if any(found.values()) else {}

    said = metadata_of(source).annotations
    with within(source.place):
        old = {name: said[key] for name, key in _OLD_QUOTA.items() if said.get(key)}
        bounds = Bounds(amounts(_GUARANTEED, {}), amounts(_QUOTA, old))
    if _MAX_APPS in said:
        notes.append(f"{source.place}: {_MAX_APPS} has no equivalent: quotas count resources")
    return Namespace(source.name, bounds if any(bounds) else None, said.get(_PARENT, ""))


class Placement:
    """A rule on the tag `namespace` sends a namespace's pods to the queue of that name."""

    def __init__(self, root: Draft, templates: Mapping[Draft, Bounds]) -> None:
        """`templates` are the queues' child templates."""
        self._root, self._templates = root, templates
        self._bound: set[str] = set()
        self._created: set[str] = set()
        self._children: dict[Draft, dict[str, Draft]] = {}

    def apply(self, rules: Sequence[Rule], namespaces: Sequence[Namespace]) -> Iterator[str]:
        """Binds namespaces and creates their queues, and yields what is lost."""
        for rule in rules:
            if rule.is_tag("namespace") and _is_known(rule.parent):
                yield from self._by_namespace(rule, namespaces)
                continue
            if rule.name.lower() != "provided" or rule.parent:
                yield f"the placement rule {rule.name} has no equivalent: bind namespaces to quotas"
            if rule.create:
                yield (
                    f"the placement rule {rule.name} creates queues, which has no equivalent: "
                    "write a quota for each, or their pods are not limited"
                )
        if unused := [n.name for n in namespaces if n.bounds and n.name not in self._created]:
            yield (
                f"the amounts in the annotations of the namespaces {listed(unused)} are left out: "
                "they hold only for a queue that a rule on the tag namespace creates"
            )

    def _by_namespace(self, rule: Rule, namespaces: Sequence[Namespace]) -> Iterator[str]:
        fixed = self._line(rule.parent, "")
        if fixed:
            for leaf in fixed[-1].children:
                self._bind(leaf, leaf.name.lower())
        for namespace in namespaces:
            line = self._line(rule.parent, namespace.parent_queue)
            if not line or namespace.name in self._bound:
                continue
            if queue := self._child(line[-1], namespace.name):
                self._bind(queue, namespace.name)
            elif rule.create:
                self._create(namespace, line)
        if rule.create and namespaces:
            yield (
                f"the placement rule {rule.name} creates queues, and quotagate does not: write a "
                "quota for each new namespace, or its pods are not limited"
            )
        elif rule.create:
            yield (
                f"the placement rule {rule.name} creates queues, whose amounts are in the "
                f"annotations {_QUOTA} and {_GUARANTEED}: give the Namespaces too, or their pods "
                "are not limited"
            )
        elif not fixed and not namespaces:
            yield f"give the Namespaces too: their annotation {_PARENT} says which queue binds them"

    def _bind(self, queue: Draft, namespace: str) -> None:
        if not queue.is_parent and namespace not in self._bound:
            queue.namespaces.append(namespace)
            self._bound.add(namespace)

    def _create(self, namespace: Namespace, line: Sequence[Draft]) -> None:
        templates = (self._templates.get(queue) for queue in reversed(line))
        bounds = namespace.bounds or next(filter(None, templates), None)
        is_limited = bounds or any(queue.max or queue.policy.get("members") for queue in line)
        if namespace.bounds or (is_limited and namespace.name != _BYPASSED):
            least, most = bounds or ({}, {})
            leaf = Draft(namespace.name, self._root.namespace, dict(least), dict(most))
            leaf.allowed_namespaces = []
            self._add(line[-1], leaf)
            self._bind(leaf, namespace.name)
            self._created.add(namespace.name)

    def _line(self, rule: Rule | None, annotated: str) -> list[Draft]:
        """From the root to the parent that the rule names. Empty if the rule does not match."""
        if rule is None:
            return [self._root]
        path = rule.value if rule.name.lower() == "fixed" else annotated
        line = [self._root] if path else []
        for name in filter(None, f".{path.lower()}.".removeprefix(f".{ROOT}.").split(".")):
            queue = self._child(line[-1], name)
            if queue is None and rule.create:
                queue = self._add(line[-1], Draft(name, self._root.namespace, is_parent=True))
            if queue is None or not queue.is_parent:
                return []
            line.append(queue)
        return line

    def _child(self, parent: Draft, name: str) -> Draft | None:
        if parent not in self._children:
            self._children[parent] = {each.name.lower(): each for each in parent.children}
        return self._children[parent].get(name)

    def _add(self, parent: Draft, child: Draft) -> Draft:
        parent.is_parent = True
        parent.children.append(child)
        self._children[parent][child.name] = child
        return child


def _is_known(parent: Rule | None) -> bool:
    if parent is None:
        return True
    is_plain = parent.name.lower() == "fixed" or parent.is_tag("namespace.parentqueue")
    return is_plain and not parent.parent
