"""YuniKorn's `queues.yaml`."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from quotagate.api import keys
from quotagate.api.objects import Fields, Json
from quotagate.api.quotas.quota import EVERY_NAMESPACE
from quotagate.common.durations import parse_duration
from quotagate.common.errors import within
from quotagate.common.quantities import to_quantities
from quotagate.engine.model.amounts import Amount
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft, read_amounts, tighter
from quotagate.importers.fields import listed, read
from quotagate.importers.trees import complete, pod_resources
from quotagate.importers.yunikorn_placement import (
    ROOT,
    Bounds,
    Placement,
    Rule,
    read_namespace,
    states_amounts,
)

_USER_LABEL = "yunikorn.apache.org/username"
# YuniKorn lets its other ConfigMap, yunikorn-configs, replace this one's queues.
_DEFAULTS = "yunikorn-defaults"
_DELAY = "preemption.delay"
_LEAST_BYTES = 2**26
_INSTEAD = {
    "maxapplications": "quotas count resources, not jobs",
    "adminacl": "RBAC says who may edit quotas",
    "nodesortpolicy": "kube-scheduler picks the nodes; see --pack",
    "filter": "a namespace is bound for all its users",
}


class _Resources(Fields):
    guaranteed: Any = None
    max: Any = None


class _Limit(Fields):
    # A description.
    limit: Any = None
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    maxresources: Any = None


class _Template(Fields):
    resources: _Resources = msgspec.field(default_factory=_Resources)


class _Queue(Fields):
    name: str
    parent: bool = False
    resources: _Resources = msgspec.field(default_factory=_Resources)
    properties: Json = msgspec.field(default_factory=dict)
    submitacl: str = ""
    childtemplate: _Template | None = None
    limits: tuple[_Limit, ...] = ()
    queues: tuple["_Queue", ...] = ()


class _Preemption(Fields):
    enabled: bool = True


class _Partition(Fields):
    name: str = "default"
    queues: tuple[_Queue, ...] = ()
    placementrules: tuple[Rule, ...] = ()
    limits: tuple[_Limit, ...] = ()
    preemption: _Preemption = msgspec.field(default_factory=_Preemption)


class _Configuration(Fields):
    partitions: tuple[_Partition, ...] = ()
    checksum: Any = None


# What YuniKorn runs with when it is given no queues.yaml.
_BUILT_IN = _Partition(placementrules=(Rule("tag", "namespace", create=True),))


def convert_yunikorn(
    sources: Sequence[Source], namespaces: Sequence[Source], namespace: str, notes: list[str]
) -> list[Draft]:
    partitions = []
    for source in sources:
        with within(source.place):
            found = read(source, _Configuration, notes, _INSTEAD).partitions
        partitions += [(source, partition) for partition in found]
    if not partitions:
        annotated = next(filter(states_amounts, namespaces), None)
        if annotated is None:
            return []
        partitions = [(annotated, _BUILT_IN)]
        notes.append("no queues.yaml is given, so YuniKorn's default applies: a queue a namespace")
    (source, partition), *others = sorted(
        partitions, key=lambda pair: (pair[1].name != "default", _DEFAULTS in pair[0].origin)
    )
    for other, each in others:
        notes.append(f"{other.place}: partition {each.name} is left out; a cluster has only one")
    said: list[str] = []
    templates: dict[Draft, Bounds] = {}
    with within(source.place):
        top = _root_of(partition)
        root = _draft(top, ROOT, namespace, templates, said)
    rules = partition.placementrules
    _admit(root, top, by_label=not rules or any(r.name.lower() == "provided" for r in rules))
    said += Placement(root, templates).apply(rules, [read_namespace(n, notes) for n in namespaces])
    if not partition.preemption.enabled:
        said.append("preemption is off in YuniKorn; for the same, run with --reclaim off")
    notes += (f"{source.place}: {note}" for note in said)
    # The root stands for the whole cluster, as the top of our tree does.
    tops = [root] if root.policy or root.min or root.max else root.children
    complete(tops, "YuniKorn", notes)
    notes += (
        "spare room is shared equally among siblings; shared-weight changes that",
        "a queue that any user may ask for is open to every namespace; the others are open only "
        f"to those that they bind, until you list more in {keys.ALLOWED_NAMESPACES}",
        f"a pod names its quota in the label {keys.QUOTA_NAME}, in place of its queue label",
    )
    return tops


def _root_of(partition: _Partition) -> _Queue:
    match partition.queues:
        case [only] if only.name.lower() == ROOT:
            return msgspec.structs.replace(only, limits=only.limits + partition.limits)
    return _Queue(ROOT, queues=partition.queues, limits=partition.limits)


def _admit(draft: Draft, queue: _Queue, *, by_label: bool, anybody: bool = False) -> None:
    """`by_label` is whether pods may ask for a queue. An access list covers the queues below."""
    anybody = anybody or queue.submitacl.strip() == "*"
    draft.allowed_namespaces = [EVERY_NAMESPACE] if by_label and anybody else []
    for child, below in zip(draft.children, queue.queues, strict=True):
        _admit(child, below, by_label=by_label, anybody=anybody)


def _draft(
    queue: _Queue, path: str, namespace: str, templates: dict[Draft, Bounds], said: list[str]
) -> Draft:
    def amounts(field: str, value: Any) -> dict[str, Amount]:
        if isinstance(value, dict):
            value = {"cpu" if name == "vcore" else name: each for name, each in value.items()}
        found = pod_resources(read_amounts(field, value), f"{path}: {field}", said)
        if 0 < found.get("memory", 0) < _LEAST_BYTES and str(value.get("memory")).isdigit():
            said.append(
                f"{path}: {field}: memory is read as bytes and vcore as cores; before 1.0, "
                "YuniKorn meant megabytes and millicores, so add M and m to such figures"
            )
        return found

    draft = Draft(queue.name, namespace, is_parent=queue.parent or bool(queue.queues))
    with within(path):
        draft.min = amounts("resources.guaranteed", queue.resources.guaranteed)
        draft.max = amounts("resources.max", queue.resources.max)
        if draft.max and not any(draft.max.values()):
            draft.max = {}
            said.append(f"{path}: a max that is 0 throughout is no limit, as in YuniKorn")
        if queue.childtemplate:
            given = queue.childtemplate.resources
            least = amounts("childtemplate.resources.guaranteed", given.guaranteed)
            most = amounts("childtemplate.resources.max", given.max)
            if any((*least.values(), *most.values())):
                templates[draft] = Bounds(least, most if any(most.values()) else {})
        for limit in queue.limits:
            most = amounts("limits: maxresources", limit.maxresources)
            said += (f"{path}: {note}" for note in _limit_members(draft, limit, most))
        said += (f"{path}: {note}" for note in _properties(draft, queue))
    draft.children = [
        _draft(q, f"{path}.{q.name}", namespace, templates, said) for q in queue.queues
    ]
    return draft


def _limit_members(draft: Draft, limit: _Limit, most: dict[str, Amount]) -> Iterator[str]:
    if most and "*" in limit.users:
        earlier = read_amounts("limits", draft.policy.get("members", {}).get("max", {}))
        draft.policy["members"] = {"by": _USER_LABEL, "max": to_quantities(tighter(earlier, most))}
        yield f"its limit on each user needs the label {_USER_LABEL} on the pods"
    if named := [user for user in limit.users if user != "*"]:
        yield f"limits for the users {listed(named)} have no equivalent: all members have one max"
    if limit.groups:
        yield f"limits for the groups {listed(list(limit.groups))} have no equivalent"


def _properties(draft: Draft, queue: _Queue) -> Iterator[str]:
    for name, value in queue.properties.items():
        if name == _DELAY:
            with within(f"properties: {name}"):
                parse_duration(str(value))
            draft.policy["reclaimDelay"] = str(value)
        else:
            yield f"the property {name}: {value} has no equivalent"
    if queue.submitacl.strip() not in ("", "*"):
        yield f"its submitacl ({queue.submitacl.strip()}) is left out"
