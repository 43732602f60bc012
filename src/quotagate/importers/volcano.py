"""Volcano's Queues, with the Namespaces that name one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from quotagate.api import keys
from quotagate.api.devices.naming import CLASS_SUFFIX
from quotagate.api.objects import Fields
from quotagate.common.errors import within
from quotagate.common.quantities import ONE
from quotagate.engine.model.amounts import Amount
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft, read_amounts
from quotagate.importers.fields import metadata_of, read
from quotagate.importers.trees import complete, link, open_to_all, pod_resources, weights

_ROOT = "root"
_QUEUE_NAME = "scheduling.volcano.sh/queue-name"
_HIERARCHY = "volcano.sh/hierarchy"
_DEVICE_CLASS = "deviceclass/"
_INSTEAD = {
    "priority": "queues share by weight; give the pods a PriorityClass",
    "affinity": "to keep a team on some nodes, use Flavors or a node pool",
    "extendClusters": "quotagate governs one cluster",
}


class _Guarantee(Fields):
    resource: Any = None


class _Spec(Fields):
    parent: str = ""
    weight: int = 1
    deserved: Any = None
    capability: Any = None
    guarantee: _Guarantee = msgspec.field(default_factory=_Guarantee)
    reclaimable: bool = True
    dequeue_strategy: str = "traverse"
    state: str = ""


class _Status(Fields):
    state: str = ""


class _Queue(Fields):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def convert_volcano(
    sources: Sequence[Source], namespaces: Iterable[Source], namespace: str, notes: list[str]
) -> list[Draft]:
    if not sources:
        return []
    drafts, parents, weight_of = {}, {}, {}
    for source in sources:
        with within(source.place):
            queue = read(source, _Queue, notes, _INSTEAD)
            drafts[source.name] = _draft(source, queue, namespace, notes)
        notes += (f"{source.place}: {note}" for note in _losses(queue.spec))
        if _HIERARCHY in metadata_of(source).annotations:
            notes.append(
                f"{source.place}: the tree and weights in {_HIERARCHY} are left out; "
                "to keep them, write spec.parent and spec.weight"
            )
        weight_of[source.name] = max(queue.spec.weight, 1) * ONE
        if source.name != _ROOT:
            parents[source.name] = queue.spec.parent or _ROOT
    root = drafts.get(_ROOT)
    if not (root and (root.min or root.max or root.policy)):
        # It stands for the whole cluster, as the top of our tree does.
        drafts.pop(_ROOT, None)
        parents = {name: parent for name, parent in parents.items() if parent != _ROOT}
        notes += [f"Volcano's queue {_ROOT} limits nothing, so it is left out"] if root else []
    tops = link(drafts, parents, notes)
    complete(tops, "Volcano", notes)
    for name, draft in drafts.items():
        draft.weight = weights(weight_of[name], draft.max)
    _bind(drafts, namespaces, notes)
    open_to_all(tops, "Volcano", notes)
    notes += (
        "Volcano takes back what is borrowed only with its reclaim action, which is off by "
        "default; quotagate does unless --reclaim off",
        f"a pod names its quota in the label {keys.QUOTA_NAME}, in place of its job's spec.queue",
    )
    return tops


def _draft(source: Source, queue: _Queue, namespace: str, notes: list[str]) -> Draft:
    def amounts(field: str, value: object) -> dict[str, Amount]:
        stated = {_our_name(name): n for name, n in read_amounts(field, value).items()}
        for name in [name for name in stated if f".{_DEVICE_CLASS}" in name]:
            notes.append(f"{source.place}: {field}: {name} has no equivalent: devices count whole")
            del stated[name]
        return pod_resources(stated, f"{source.place}: {field}", notes)

    spec = queue.spec
    deserved = amounts("spec.deserved", spec.deserved)
    kept = amounts("spec.guarantee.resource", spec.guarantee.resource)
    draft = Draft(source.name, namespace, max=amounts("spec.capability", spec.capability))
    draft.min = deserved | {name: max(n, deserved.get(name, 0)) for name, n in kept.items()}
    draft.lending_limit = {name: draft.min[name] - n for name, n in kept.items() if n}
    for name in ("cpu", "memory"):
        if draft.max.get(name) == 0:
            del draft.max[name]
            notes.append(f"{source.place}: a capability of 0 {name} is no limit, as in Volcano")
    if {spec.state, queue.status.state} & {"Closed", "Closing"}:
        draft.policy["state"] = "Paused"
    return draft


def _our_name(resource: str) -> str:
    if resource.startswith(_DEVICE_CLASS):
        return resource.removeprefix(_DEVICE_CLASS) + CLASS_SUFFIX
    return resource


def _losses(spec: _Spec) -> Iterator[str]:
    if not spec.reclaimable:
        yield (
            "reclaimable: false has no equivalent: what it borrows can be taken back; "
            "set its max to its min, or give it a minRunTime"
        )
    if spec.dequeue_strategy != "traverse":
        yield (
            f"dequeueStrategy: {spec.dequeue_strategy} has no equivalent: "
            "small jobs pass a blocked one until --hold-after"
        )


def _bind(drafts: dict[str, Draft], namespaces: Iterable[Source], notes: list[str]) -> None:
    for source in namespaces:
        queue = metadata_of(source).annotations.get(_QUEUE_NAME)
        if queue in drafts and not drafts[queue].is_parent:
            drafts[queue].namespaces.append(source.name)
        elif queue:
            notes.append(f"namespace {source.name} is not bound: no leaf queue is named {queue}")
