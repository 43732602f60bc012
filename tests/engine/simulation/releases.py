"""Each release: the ceiling, its node, its gang, and whose turn it was."""

from quotagate.engine.model.objects import Stage
from tests.engine.simulation import scheduler
from tests.engine.simulation.makers import RESOURCES


def check_limits(plain, pod):
    assert plain.path(pod.quota), "a pod of a quota that does not exist was released"
    for level, terms in zip(plain.path(pod.quota), plain.terms_of(pod.quota), strict=True):
        assert not terms.stop, "a paused quota started a pod"
        for resource in plain.asks([pod]):
            assert plain.used[level, resource] <= plain.limit(level, resource), "promise 1"
        for resource, most in terms.member_max.items():
            own = (p for p in plain.admitted if p.labels["user"] == pod.labels["user"])
            is_within = plain.sums(own)[level, resource] <= most
            assert is_within or not plain.gpus(pod), "promise 1: member max"
    if not pod.preemptible:
        pinned = plain.sums(each for each in plain.admitted if not each.preemptible)
        for resource in filter(plain.needs_a_min, plain.asks([pod], plain.flavor_of(pod))):
            is_within = pinned[pod.quota, resource] <= plain.minimum(pod.quota, resource)
            assert is_within, "a non-preemptible pod started above its min"


def check_node(plain, pod):
    """A pod that a quota limits is released only for a node that is there, or can be added."""
    if plain.policy.capacity or not plain.asks([pod]):
        return
    placed = [(p, plain.nodes[p.node]) for p in plain.pods if p.node in plain.nodes]
    assert any(
        scheduler.selects(pod, node)
        and not scheduler.lacks(node, [pod], [p for p, where in placed if where is node])
        and not scheduler.is_repelled(pod, node, placed)
        for node in plain.nodes.values()
    ), f"{pod.name} was released, and no node would take it"


def check_gang(plain, release, seen):
    pod = release.pod
    members = [p for p in plain.gang_of(pod) if not plain.is_leaving(p)]
    if all(p.stage is Stage.GATED for p in members):
        seen["gang starts"] += 1
        done = sum(p.gang == pod.gang and p.stage is Stage.SUCCEEDED for p in plain.all_pods)
        count = len(members) + done + sum(p.gang == pod.gang for p in plain.held)
        assert count >= pod.gang_spec.min_members, "promise 10: a gang started in part"
        for gang in plain.gangs_with(pod):
            assert any(p.gang == gang for p in plain.admitted), "promise 10: half of a group"
    if any(each.required for each in pod.gang_spec.topologies):
        seen["racks"] += 1
        (rack,) = (each.values[0] for each in release.require if each.key == "rack")
        racks = {plain.nodes[p.node].labels["rack"] for p in members if p.node}
        selectors = (each for p in members if not p.node for each in p.placement.node_selector)
        racks = racks or {each.values[0] for each in selectors if each.key == "rack"}
        assert rack in racks or not racks, "a gang left its rack"


def check_turn(plain, pod, seen):
    """A loan goes to the quota that is least above its min for its weight."""
    before = plain.without([pod])
    if any(other.node is None or plain.is_leaving(other) for other in before.admitted):
        return
    if plain.without([pod, *plain.replaced_by(pod)]).within_share([pod]):
        return
    by_flavor = before.within_flavor_min([pod], plain.flavor_of(pod))
    if by_flavor or (fullness := _fullness(before, pod.quota)) <= 0:
        return
    for other in plain.pods:
        is_simple = not (other.gang or other.shared_claims or plain.is_admitted(other))
        if is_simple and other.quota != pod.quota and plain.path(other.quota):
            flavors = (f for f in before.flavors_for([other]) if not before.is_barred([other], f))
            if any(before.has_room([other], flavor) for flavor in flavors):
                seen["turns"] += 1
                assert _fullness(before, other.quota) >= fullness, (
                    f"{pod.name} borrowed out of turn"
                )


def _fullness(plain, quota):
    return max(
        (plain.taken[quota, r] + 1 - plain.minimum(quota, r)) / plain.weight(quota, r)
        for r in RESOURCES
        if r in plain.resources
    )
