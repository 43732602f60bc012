"""Why no node takes a workload, in words."""

from collections import Counter

from quotagate.engine.cache.nodes import Nodes
from quotagate.engine.cache.parts import with_cards_for
from quotagate.engine.fit.domains import too_large
from quotagate.engine.fit.filters import NO_PARTNER, Filter, conflicts
from quotagate.engine.fit.nodes import place_some
from quotagate.engine.fit.pod_sets import EVERYWHERE, Group, PodSet
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import format_amounts, is_device
from quotagate.engine.model.selectors import Selector


def no_node(request: Request, *, even_empty: bool) -> str:
    nodes = request.cache.nodes
    for pod_set in request.on_nodes:
        if cause := _no_domain(request, pod_set) or _none_would_do(nodes, pod_set):
            return cause
    groups = _hardest_groups(request, even_empty=even_empty)
    pod_sets = groups[0].pod_sets if groups else request.on_nodes
    pod_set = max(pod_sets, key=lambda each: len(each.pods))
    pods = sum(len(each.pods) for each in pod_sets if each.need == pod_set.need)
    size = _size(pod_set) if pods == 1 else f"{pods} pods of {_size(pod_set)}"
    where = ""
    if topology := groups[0].topology if groups else None:
        where = f" within one {topology.label}"
        if len(groups) > 1:
            size = f"{len(groups)} sets of {size}"
            where = (
                f", each with one {topology.label} to itself,"
                if topology.exclusive
                else f", each{where},"
            )
    when = "even when empty" if even_empty else "now"
    count = pod_set.nodes.bit_count()
    among = (
        "the one node that it may use has"
        if count == 1
        else f"the {count} nodes that it may use have"
    )
    return f"{among} no room for {size}{where} {when}"


def _hardest_groups(request: Request, *, even_empty: bool) -> list[Group]:
    """Those that no domain could hold, or else the largest and those like it."""
    top = request.required_groups
    if even_empty or not top.children:
        return too_large(request, top, EVERYWHERE)
    largest = max(top.children, key=lambda group: group.need["pods"])
    return [group for group in top.children if group.likeness == largest.likeness]


def _no_domain(request: Request, pod_set: PodSet) -> str | None:
    nodes, allowed = request.cache.nodes, request.cache.allowed_nodes(pod_set.pods[0])
    for depth, (topology, _) in enumerate(pod_set.nesting if allowed else (), 1):
        if not topology.required:
            continue
        if not allowed & nodes.labelled(topology.label):
            return f"no node that it may use has the label {topology.label}"
        if not allowed & request.settled.get(pod_set.nesting[:depth], EVERYWHERE):
            return f"it may use no node of the {topology.label} that its fellow pods are in"
    return None


def kept_off(request: Request, view: WhatIf) -> str | None:
    """Where nodes have room for the first pod that finds none, the rules that keep it off them."""
    view = view.under()
    places = place_some(request, view, True, EVERYWHERE)
    pods = [(record, pod_set) for pod_set in request.on_nodes for record in pod_set.pods]
    for record, pod_set in pods:
        if record in places:
            view.place(record, places[record], pod_set.need)
    for record, pod_set in [each for each in pods if each[0] not in places][:1]:
        rules = Counter(
            conflict.rule
            for info in view.worth_a_look(pod_set.nodes, pod_set.need)
            if view.has_room(info, pod_set.need, at_once=True)
            for conflict in conflicts(view, record, info, at_once=True)[:1]
        )
        if rules:
            causes = ", ".join(f"on {count} {rule}" for rule, count in rules.most_common(3))
            total = rules.total()
            return f"{total} {'node has' if total == 1 else 'nodes have'} room, but {causes}"
    return None


def no_partner(request: Request, view: WhatIf) -> str | None:
    """For a lone pod whose affinity no node meets, so that room would be of no use to it."""
    if len(request.workload) > 1 or not (request.on_nodes and request.on_nodes[0].nodes):
        return None
    rules = Filter(view, request.first, now=False)
    nodes = request.cache.nodes.each(request.on_nodes[0].nodes)
    if all(any(each.rule == NO_PARTNER for each in rules.conflicts(info)) for info in nodes):
        return f"{NO_PARTNER} on any node that it may use"
    return None


def fragmented(request: Request) -> tuple[str, ...]:
    """The devices of which its nodes have enough free in all."""
    return tuple(
        resource
        for pod_set in request.on_nodes[:1]
        for resource, amount in pod_set.need.items()
        if is_device(resource)
        and (free := [i.later.get(resource, 0) for i in request.cache.nodes.each(pod_set.nodes)])
        and sum(n // amount for n in free) < len(pod_set.pods) <= sum(free) // amount
    )


def _none_would_do(nodes: Nodes, pod_set: PodSet) -> str | None:
    placement, checked = pod_set.pods[0].pod.placement, nodes.all.bit_count()
    selected = nodes.selected(placement.node_selector)
    matching = (
        selected & nodes.selected_by_any(placement.affinity) if placement.affinity else selected
    )
    count = f"({checked} {'node' if checked == 1 else 'nodes'} checked)"
    if not checked:
        return "the cluster has no nodes"
    if not selected:
        return f"no node matches its nodeSelector {_words(placement.node_selector)} {count}"
    if not matching:
        return f"no node matches its node affinity {count}"
    if not matching & nodes.tolerated(placement):
        return (
            f"each node that it selects is not ready, or is cordoned or tainted against it {count}"
        )
    if not nodes.allowed(placement):
        return f"no node that it may use can reach its volumes or devices {count}"
    if not nodes.allowed(placement) & with_cards_for(pod_set.pods[0].pod, nodes):
        return f"no node that it may use has so many cards, or cards so large {count}"
    if (
        not pod_set.nodes
        and (flavors := pod_set.flavors)
        and not any(c.nodes for c in pod_set.choices)
    ):
        return f"flavor {flavors[0].name} has no node {count}"
    if not pod_set.nodes:
        return (
            f"no node that it may use is in its quota's pool and has a flavor that suits it {count}"
        )
    if pod_set.nodes & nodes.large_enough(pod_set.need):
        return None
    if absent := [r for r in pod_set.need if not nodes.large_enough({r: 1})]:
        return (
            f"no node reports {', '.join(absent)} (a scheduler that does not go by what nodes "
            "report needs --no-check-nodes)"
        )
    return f"no node that it may use is large enough for {_size(pod_set)} {count}"


def _size(pod_set: PodSet) -> str:
    return format_amounts({r: n for r, n in pod_set.need.items() if r != "pods"}) or "one more pod"


def _words(selector: Selector) -> str:
    return ",".join(f"{each.key}={'|'.join(each.values)}" for each in selector)
