"""The changes that might let a pod start. None is trusted until it has been tried on a copy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile

from quotagate.api import keys
from quotagate.common.errors import closest
from quotagate.common.quantities import to_quantities
from quotagate.common.steps import at_once
from quotagate.common.units import counted, whole_unit
from quotagate.engine.model.amounts import (
    FLAVOR_PREFIX,
    Amount,
    Amounts,
    format_amount,
    format_amounts,
    is_device,
    total,
)
from quotagate.engine.model.decisions import Limit, Reason
from quotagate.engine.model.objects import RESERVED_QUOTAS, Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.selectors import HOSTNAME
from quotagate.engine.model.wording import some_of
from quotagate.explain.annotating import to_the_front
from quotagate.explain.change import Change, kubectl
from quotagate.explain.victims import starts_with
from quotagate.policies.charges import with_flavors
from quotagate.state.cluster import ClusterState
from quotagate.status.queue import waiting_counts
from quotagate.status.tree import tree_of_quotas
from quotagate.validation.held_back import allowed_with

_MOST_ALTERNATIVES = 3
_MISLABELLED = (Reason.UNKNOWN_QUOTA, Reason.PARENT_QUOTA, Reason.NAMESPACE_NOT_ALLOWED)


class Options:
    def __init__(self, state: ClusterState, pod: Pod, limits: Sequence[Limit]) -> None:
        self._state, self._limits, self._pod = state, limits, pod
        self._engine = engine = state.engine
        self._tree = tree = tree_of_quotas(state)
        self._quota = engine.quota_of(pod.uid)
        self._path = [engine.quotas[name] for name in tree.path(self._quota)]
        queues = (at_once(engine.queue(name)) for name in at_once(waiting_counts(state)))
        gated = [p for queue in queues for pods in queue for p in pods if p.stage is Stage.GATED]
        self._gang = engine.gang(f"{pod.namespace}/{pod.gang}") if pod.gang else None
        self._refusal = engine.membership(pod.namespace, pod.quota).refusal
        self._unit = self._starts_with(gated)
        unit = {each.uid for each in self._unit}
        others = [each for each in gated if each.uid not in unit]
        # Those that may take new room first: its own quota's, then those of nearer quotas.
        self._paths = {p.uid: tree.path(engine.quota_of(p.uid)) for p in gated}
        mine = {spec.name for spec in self._path}
        self.rivals = sorted(others, key=lambda p: -len(mine.intersection(self._paths[p.uid])))
        own = (each for each in gated if engine.quota_of(each.uid) == self._quota)
        ahead = list(takewhile(lambda each: each.uid not in unit, own))
        self.ahead = len(ahead)
        self._to_the_front = to_the_front(state, pod, ahead) if unit else None
        # Not those that have started only in the copy.
        running = {pod.uid for pod in state.pods.by_uid.values() if pod.node and not pod.exempt}
        beside = (p for p in engine.pods(self._quota) if p.uid in running and p.uid not in unit)
        self.neighbours = sorted(
            (p for p in beside if not starts_with(pod, p)),
            key=lambda p: (
                [-self._charge(p).get(each.resource, 0) for each in limits],
                p.priority,
                -p.created,
            ),
        )

    def _starts_with(self, gated: list[Pod]) -> list[Pod]:
        pod, gang = self._pod, self._gang
        if gang is None:
            return [pod] if pod.stage is Stage.GATED else []
        members = [p for p in gated if starts_with(pod, p)]
        return members[: max((gang.min_members or 1) - gang.admitted - gang.succeeded, 1)]

    def _charge(self, pod: Pod) -> Amounts:
        return with_flavors(self._engine, pod.charge, self._engine.flavors_of(pod.uid))

    def _needed(self, level: str | None, rivals: int) -> Amounts:
        """What a level must have for the pod to fit, after so many rivals."""
        ahead = [p for p in self.rivals[:rivals] if level is None or level in self._paths[p.uid]]
        asked = total(map(self._charge, (*self._unit, *ahead)))
        taken = dict(self._tree.quotas[level].used) if level else {}
        for limit in self._limits:
            if limit.quota == level and limit.kind in ("max", "capacity"):
                taken[limit.resource] = max(limit.taken, taken.get(limit.resource, 0))
        wanted = total(map(self._charge, self._unit))
        return {r: taken.get(r, 0) + asked[r] for r, amount in wanted.items() if amount}

    def higher_max(self, rivals: int) -> Change:
        edits = []
        for spec in self._path:
            raised = _above(self._needed(spec.name, rivals), spec.max)
            edits.append((spec, "max", {r: n for r, n in raised.items() if r in spec.max}))
        return _edits(edits)

    def wanted_min(self, rivals: int) -> Amounts:
        """The min that would cover the pod, where its quota has less."""
        if not self._path:
            return {}
        leaf = self._path[-1]
        made = self._state.trees.made.get(leaf.name)
        # The first min of such a resource would make every quota borrow it.
        only_capped = made.only_capped if made else ()
        wanted = _above_min(self._needed(leaf.name, rivals), leaf)
        return {resource: n for resource, n in wanted.items() if resource not in only_capped}

    def higher_min(self, wanted: Amounts) -> Change | None:
        """Raises its ancestors' mins as far as they must, within what nobody is guaranteed."""
        edits = []
        for spec in reversed(self._path):
            raised = self._raised_min(wanted, spec)
            edits.append((spec, "min", raised))
            if spec.is_parent and spec.name in self._state.trees.made:
                # Its min follows its children's, and may not pass its max.
                passed = _above(raised, spec.max)
                edits.append((spec, "max", {r: n for r, n in passed.items() if r in spec.max}))
            wanted = self._siblings_min(spec, raised)
        capacity = self._tree.quotas[self._quota].capacity
        if any(amount > capacity.get(resource, 0) for resource, amount in wanted.items()):
            return None
        return _edits(edits[::-1])

    def moved_min(self, wanted: Amounts) -> Change | None:
        """Takes it from its siblings' mins, idle ones first."""
        leaf = self._path[-1]
        raised = self._raised_min(wanted, leaf)
        whole = self._path[-2].min if self._path[1:] else self._tree.quotas[leaf.name].capacity
        donors = [self._tree.quotas[s.name] for s in self._siblings(leaf) if not s.is_parent]
        lowered: dict[str, dict[str, Amount]] = {}
        for resource, together in self._siblings_min(leaf, raised).items():
            excess = min(
                together - whole.get(resource, 0), raised[resource] - leaf.min.get(resource, 0)
            )
            for donor in sorted(donors, key=lambda each: -each.idle(resource)):
                if (part := min(excess, donor.spec.min.get(resource, 0))) > 0:
                    lowered.setdefault(donor.spec.name, {})[resource] = (
                        donor.spec.min[resource] - part
                    )
                    excess -= part
            if excess > 0:
                return None
        cuts = [(self._engine.quotas[name], "min", amounts) for name, amounts in lowered.items()]
        return _edits([*cuts, (leaf, "min", raised)])

    def _raised_min(self, wanted: Amounts, spec: QuotaSpec) -> Amounts:
        """A plain min must cover the mins of its flavors."""
        raised = dict(_above_min(wanted, spec))
        flavors, mins = self._engine.flavors.values(), {**spec.min, **raised}
        for resource in {each.resource for each in flavors if each.key in raised}:
            together = sum(mins.get(each.key, 0) for each in flavors if each.resource == resource)
            if together > mins.get(resource, 0):
                raised[resource] = together
        return raised

    def _siblings(self, spec: QuotaSpec) -> list[QuotaSpec]:
        names = self._tree.children[spec.parent if spec is not self._path[0] else None]
        family = (self._engine.quotas[name] for name in names if name != spec.name)
        return [each for each in family if each.tree == spec.tree]

    def _siblings_min(self, spec: QuotaSpec, own: Amounts) -> Amounts:
        others = total(each.min for each in self._siblings(spec))
        return {resource: amount + others.get(resource, 0) for resource, amount in own.items()}

    def fewer_neighbours(self, count: int) -> Change:
        """Only bare pods of its own namespace are for its user to delete.

        An owner would make its pod again, or fail for the loss of it.
        """
        pods = self.neighbours[:count]
        words, commands = f"let {some_of([pod.key for pod in pods])} finish", []
        if all(pod.namespace == self._pod.namespace and not pod.owner for pod in pods):
            words += f", or delete {'it' if count == 1 else 'them'}"
            commands = [kubectl(pod.namespace, "delete", "pod", pod.name) for pod in pods]
        return Change((words,), other_commands=tuple(commands), deleted={pod.uid for pod in pods})

    def first_in_queue(self, finished: int) -> Change | None:
        """It evicts nobody, so some of its neighbours may still have to finish."""
        if (change := self._to_the_front) is None or not finished:
            return change
        pods = self.neighbours[:finished]
        then = f"it then starts at the latest when {some_of([pod.key for pod in pods])} "
        then += "has finished" if finished == 1 else "have finished"
        return change._replace(words=(*change.words, then), deleted={pod.uid for pod in pods})

    @property
    def scarcest(self) -> str | None:
        """The resource of which a lone pod might ask for less."""
        pod, flavors = self._pod, self._engine.flavors
        limited = [
            flavors.get(each.resource.removeprefix(FLAVOR_PREFIX), each) for each in self._limits
        ]
        names = [*(each.resource for each in limited), *filter(is_device, pod.requests), "cpu"]
        is_plain = (
            pod.stage is Stage.GATED and not (pod.gang or pod.parts) and pod.requests == pod.charge
        )
        return next(filter(pod.requests.get, names), None) if is_plain else None

    def smaller_pod(self, resource: str, units: int) -> Change:
        """By so many cores, mebibytes or devices."""
        pod = self._pod
        size = {**pod.requests, resource: pod.requests[resource] - units * whole_unit(resource)}
        old, new = (format_amount(resource, each[resource]) for each in (pod.requests, size))
        words = f"create it again with {new} {resource} instead of {old}"
        return Change((words,), pods=[pod.as_read._replace(requests=size, charge=size)])

    def more_capacity(self, rivals: int) -> Change | None:
        """Where the capacity is declared, and not the nodes' total."""
        declared = self._state.policy.capacity
        full = {limit.resource for limit in self._limits if limit.kind == "capacity"}
        needed = self._needed(None, rivals)
        raised = {
            r: needed[r] for r in full & needed.keys() if needed[r] > declared.get(r, needed[r])
        }
        words = f"raise --capacity to {format_amounts(raised)}"
        return Change(words=(words,), capacity=raised) if raised else None

    def more_nodes(self, count: int) -> Change | None:
        """Those that are cordoned or not ready come back before any is added."""
        back = self._nodes_away[:count]
        if len(back) == count:
            return _bringing_back(back)
        added = self._new_nodes(count - len(back))
        if added and back:
            first = _bringing_back(back)
            return first._replace(words=first.words + added.words, nodes=[*back, *added.nodes])
        return added

    def _new_nodes(self, count: int) -> Change | None:
        pod, nodes = self._pod, self._engine.nodes
        allowed = [
            n for n in nodes if n.usable and pod.placement.allows(n.name, n.labels, n.taints)
        ]
        # The maxes that are raised beside it are those of the flavor that it waits for.
        flavors = (self._engine.flavors[name] for name in self._engine.flavors_of(pod.uid))
        labels = {pair for flavor in flavors for pair in flavor.node_labels}
        allowed = [n for n in allowed if labels <= n.labels.items()] or allowed
        large = [n for n in allowed if _above(pod.requests, n.allocatable) == {}]
        if large:
            model = min(
                large, key=lambda n: [n.allocatable.get(r, 0) for r in sorted(pod.requests)]
            )
            what = f"like {model.name}"
        elif allowed:
            size = {**allowed[0].allocatable, **_above(pod.requests, allowed[0].allocatable)}
            model = allowed[0]._replace(allocatable=size, capacity=None)
            what = (
                f"like {model.name}, but with at least {format_amounts(pod.requests)} allocatable"
            )
        else:
            return None
        words = f"add {counted(count, 'node')} {what}"
        return Change(words=(words,), nodes=[_copy(model, number) for number in range(count)])

    def restored_nodes(self) -> Iterator[Change]:
        away = self._nodes_away
        yield from (_bringing_back([node]) for node in away[:_MOST_ALTERNATIVES])
        # A gang may need several of them.
        if len(away) > 1:
            yield _bringing_back(away)

    @cached_property
    def _nodes_away(self) -> list[Node]:
        """The cordoned and not-ready nodes that would suit the pod, as they would be once back."""
        pod, spare = self._pod, []
        for node in self._engine.nodes:
            taints = tuple(t for t in node.taints if not t.key.startswith("node.kubernetes.io/"))
            away = not node.usable or not pod.placement.tolerates(node.taints)
            if away and pod.placement.allows(node.name, node.labels, taints):
                spare.append(node._replace(usable=True, taints=taints, unavailable_since=None))
        return [node for node in spare if not _above(pod.requests, node.allocatable)]

    def mended_pods(self) -> Iterator[Change]:
        """For a pod that no amount of room would help."""
        pod, gang = self._pod, self._gang
        if self._refusal and self._refusal.reason in _MISLABELLED:
            for name in self._quotas_meant():
                yield self._relabelled(
                    f"move it to quota {name}", keys.QUOTA_NAME, name, pod._replace(quota=name)
                )
        if not pod.preemptible:
            yield self._relabelled(
                "make it preemptible", keys.PREEMPTIBLE, "true", pod._replace(preemptible=True)
            )
        if gang and (lacking := (gang.min_members or 0) - gang.members + gang.failed) > 0:
            copies = [
                pod._replace(uid=f"{pod.uid} {n}", name=f"{pod.name}-{n}")
                for n in range(min(lacking, 1000))
            ]
            words = f"create {counted(lacking, 'more pod')} of gang {pod.gang}"
            yield Change(words=(words,), pods=copies)

    def opened_quota(self) -> Change | None:
        pod, refusal = self._pod, self._refusal
        quota = self._state.quotas.get(pod.quota or "")
        is_closed = refusal and refusal.reason is Reason.NAMESPACE_NOT_ALLOWED
        if not is_closed or quota is None or quota.name in RESERVED_QUOTAS:
            return None
        annotations = {keys.ALLOWED_NAMESPACES: allowed_with(quota, [pod.namespace])}
        return Change(
            words=(f"open quota {quota.name} to namespace {pod.namespace}",),
            patches=((quota.name, {"metadata": {"annotations": annotations}}),),
        )

    def _quotas_meant(self) -> list[str]:
        pod, tree = self._pod, self._tree
        leaves = [name for name, each in tree.quotas.items() if not each.spec.is_parent]
        below = tree.under(tree.children.get(pod.quota or self._quota, ()))
        names = (
            closest(pod.quota or "", leaves),
            self._engine.membership(pod.namespace, None).quota,
            *below,
        )
        usable = set(leaves) - {pod.quota}
        return [name for name in dict.fromkeys(names) if name and name in usable][
            :_MOST_ALTERNATIVES
        ]

    def _relabelled(self, words: str, label: str, value: str, pod: Pod) -> Change:
        command = kubectl(
            pod.namespace, "label", "pod", pod.name, f"{label}={value}", "--overwrite"
        )
        words += ": create it again with that label, or have an admin relabel it"
        return Change(words=(words,), other_commands=(command,), pods=[pod])


def _above(wanted: Amounts, have: Amounts) -> Amounts:
    return {name: amount for name, amount in wanted.items() if amount > have.get(name, 0)}


def _above_min(wanted: Amounts, spec: QuotaSpec) -> Amounts:
    """A flavor can have a min with no max."""
    raised = _above(wanted, spec.min).items()
    return {name: n for name, n in raised if name in spec.max or name.startswith(FLAVOR_PREFIX)}


def _edits(edits: Sequence[tuple[QuotaSpec, str, Amounts]]) -> Change:
    made = [edit for edit in edits if edit[2]]
    return Change(
        words=tuple(_edit_words(*edit) for edit in made),
        patches=tuple(
            (spec.name, {"spec": {field: to_quantities(new)}}) for spec, field, new in made
        ),
    )


def _edit_words(spec: QuotaSpec, field: str, new: Mapping[str, Amount]) -> str:
    old = spec.min if field == "min" else spec.max
    verb = "raise" if _above(new, old) else "lower"
    steps = " and ".join(
        f"of {r} from {format_amount(r, old.get(r, 0))} to {format_amount(r, new[r])}"
        for r in sorted(new)
    )
    return f"{verb} quota {spec.name}'s {field} {steps}"


def _copy(model: Node, number: int) -> Node:
    name = f"new node {number}"
    return model._replace(name=name, labels={**model.labels, HOSTNAME: name})


def _bringing_back(nodes: Sequence[Node]) -> Change:
    names = [node.name for node in nodes]
    command = kubectl(None, "uncordon", *names)
    return Change((f"bring {some_of(names)} back",), other_commands=(command,), nodes=nodes)
