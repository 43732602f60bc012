"""The ways in which a workload's pod sets can be given flavors.

Pod sets keep to one flavor if they share a domain, or if they ask for the same amount and accept
the same flavors, as a training job's master and workers do. Others may each have their own.
"""

from collections.abc import Hashable, Iterator
from itertools import islice, product

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.flavors import Choice
from quotagate.engine.cache.gangs import LIVE, Phase
from quotagate.engine.cache.pods import PodRecord, charge_with
from quotagate.engine.fit.pod_sets import PodSet
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.objects import Flavor

# Besides those in which all pod sets have the same flavor.
_MOST_MIXTURES = 32

# By the number of a pod set, for one resource: the flavors that it accepts, and the one it gets.
_Accepted = dict[int, list[Choice]]
_Way = dict[int, Choice]


def with_each_choice(cache: Cache, pod_sets: list[PodSet]) -> Iterator[tuple[list[PodSet], bool]]:
    """Cheapest first. The flag says that the gang would have several flavors of one resource."""
    accepted: dict[str, _Accepted] = {}
    for number, pod_set in enumerate(pod_sets):
        for resource, choices in _accepted(cache, pod_set).items():
            accepted.setdefault(resource, {})[number] = choices
    started = _started(cache, pod_sets[0].pods[0])
    each = [list(_ways(cache, pod_sets, r, accepted[r], started)) for r in accepted]
    for chosen in product(*each):
        narrowed = []
        for number, pod_set in enumerate(pod_sets):
            own, nodes = tuple(w[number] for w, _ in chosen if number in w), pod_set.nodes
            for choice in own:
                nodes &= choice.nodes
            narrowed.append(pod_set._replace(nodes=nodes, choices=own))
        yield narrowed, any(is_mixed for _, is_mixed in chosen)


def _accepted(cache: Cache, pod_set: PodSet) -> dict[str, list[Choice]]:
    pod = pod_set.pods[0].pod
    charge = charge_with(pod, pod_set.claims)
    wanted = filter(charge.get, cache.flavors.by_resource if pod.requests or pod_set.claims else ())
    found = {r: cache.flavors.accepted(r, pod.placement, pod_set.nodes) for r in wanted}
    if pod.node:
        found = {r: [choice for choice in choices if choice.nodes] for r, choices in found.items()}
    # A pod that suits no flavor can only wait for a node that has none.
    return {r: choices or [cache.flavors.unflavored(r)] for r, choices in found.items()}


def _started(cache: Cache, record: PodRecord) -> list[PodRecord]:
    """One member of each role of its gang that has started."""
    if (gang := cache.gangs.of(record)) is None:
        return []
    found = (next(gang.each(*LIVE, Phase.HELD, role=role), None) for role in gang.role_names)
    return [each for each in found if each and each.flavors]


def _ways(
    cache: Cache,
    pod_sets: list[PodSet],
    resource: str,
    accepted: _Accepted,
    started: list[PodRecord],
) -> Iterator[tuple[_Way, bool]]:
    if len(accepted) == 1 and not started:
        ((number, choices),) = accepted.items()
        yield from (({number: choice}, False) for choice in choices)
        return
    parts = list(_keeping_to_one(cache, pod_sets, resource, accepted))
    options = [_options(part, pod_sets, resource, accepted, started) for part in parts]
    in_use = {f for record in started for f in record.flavors if f.resource == resource}
    common = [choice for choice in options[0] if all(choice in each for each in options)]
    mixtures = (each for each in product(*options) if len(set(each)) > 1)
    for chosen in (*([c] * len(parts) for c in common), *islice(mixtures, _MOST_MIXTURES)):
        way = {number: c for part, c in zip(parts, chosen, strict=True) for number in part}
        yield way, len({*in_use, *(choice.flavor for choice in chosen)}) > 1


def _keeping_to_one(
    cache: Cache, pod_sets: list[PodSet], resource: str, accepted: _Accepted
) -> Iterator[list[int]]:
    """Roles that are alike have flavors of their own only if no one flavor could hold them all."""
    alike: dict[Hashable, list[int]] = {}
    for number, choices in accepted.items():
        pod_set = pod_sets[number]
        named = (each.topology for each in pod_set.nesting if each.topology.group)
        key = next(named, None) or (pod_set.need.get(resource), tuple(choices))
        alike.setdefault(key, []).append(number)
    for part in alike.values():
        common = _common(part, accepted)
        asked = sum(pod_sets[n].need.get(resource, 0) * len(pod_sets[n].pods) for n in part)
        if any(_size_of(cache, choice, resource) >= asked for choice in common):
            yield part
            continue
        by_role: dict[Hashable, list[int]] = {}
        for number in part:
            role = (pod_sets[number].pods[0].pod.role, tuple(accepted[number]))
            by_role.setdefault(role, []).append(number)
        yield from by_role.values()


def _common(part: list[int], accepted: _Accepted) -> list[Choice]:
    return [choice for choice in accepted[part[0]] if all(choice in accepted[n] for n in part)]


def _size_of(cache: Cache, choice: Choice, resource: str) -> Amount:
    headroom = cache.flavors.headroom(choice.flavor) if choice.flavor else 0
    return cache.nodes.capacity_of(choice.nodes, resource) + headroom


def _options(
    part: list[int],
    pod_sets: list[PodSet],
    resource: str,
    accepted: _Accepted,
    started: list[PodRecord],
) -> list[Choice]:
    """Pods keep to the flavor that their role has, or else a role that asks for as much."""
    choices, pods = _common(part, accepted), [pod_sets[number].pods[0].pod for number in part]
    roles, amounts = {pod.role for pod in pods}, {pod.charge.get(resource) for pod in pods}
    same_role = [record for record in started if record.pod.role in roles]
    as_large = [record for record in started if record.pod.charge.get(resource) in amounts]
    flavors: set[Flavor] = {flavor for record in same_role or as_large for flavor in record.flavors}
    return [choice for choice in choices if choice.flavor in flavors] or choices
