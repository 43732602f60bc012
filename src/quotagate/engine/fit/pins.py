"""How a pod that waits for a new node is tied to its flavor.

A released pod's selector cannot be taken back. So it must be one that the autoscaler acts on, and
if the flavor is then out of stock, the pod must be one that its owner makes again.
"""

from collections.abc import Container

from quotagate.engine.cache.flavors import Choice
from quotagate.engine.fit.growth import groups_for
from quotagate.engine.fit.pod_sets import PodSet
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Assignment


def pinned(fits: Assignment, out_of_stock: Container[str], *, has_others: bool) -> Assignment | str:
    """Or why no node is asked for. `has_others`: there are other flavors that it could have."""
    request = fits.request
    if has_others and (gone := [f.name for f in request.flavors if f.name in out_of_stock]):
        return f"flavor {gone[0]} got no node a while ago, and is asked for again later"
    pod_sets = [_for_the_autoscaler(request, each) for each in request.pod_sets]
    if unknown := next((each for each in pod_sets if isinstance(each, str)), None):
        return _unpinned(fits) or (
            f"no node is added until an admin puts the label {unknown} in a NodePool's template"
        )
    if has_others and not all(r.pod.is_made_again or r.placeholder for r in request.workload):
        # Its own selector would not help where the autoscaler does not know those labels.
        or_else = ", or give it a nodeSelector for one flavor" * (pod_sets == request.pod_sets)
        return _unpinned(fits) or f"to have a node added, run it in a Job{or_else}"
    known = [each for each in pod_sets if isinstance(each, PodSet)]
    return fits._replace(request=request.with_pod_sets(known), has_other_flavors=has_others)


def _for_the_autoscaler(request: Request, pod_set: PodSet) -> PodSet | str:
    """Or a label that nodes get only once they run, and that nothing else can stand for."""
    groups = groups_for(request, pod_set) if request.cache.groups.all else []
    choices: list[Choice] = []
    placement = pod_set.pods[0].pod.placement
    for choice in pod_set.choices:
        if choice.flavor and groups and not any(g.can_meet(choice.require) for g in groups):
            known = tuple(r for r in choice.require if all(g.knows(r.key) for g in groups))
            require = request.cache.flavors.by_instance_type(choice.flavor, known)
            if not (require and any(group.suits(placement, require) for group in groups)):
                return next(
                    (r.key for r in choice.require if r not in known), choice.require[0].key
                )
            choices.append(choice._replace(require=require))
        else:
            choices.append(choice)
    return pod_set._replace(choices=tuple(choices))


def _unpinned(fits: Assignment) -> Assignment | None:
    """Free to land on any flavor. That is safe only for one pod, which no flavor's limit binds."""
    request, cache = fits.request, fits.request.cache
    resources = {flavor.resource for flavor in request.flavors}
    keys = [flavor.key for resource in resources for flavor in cache.flavors.by_resource[resource]]
    is_limited = any(key in level.spec.max for level in request.quota.path for key in keys)
    needs_a_min = request.pinned and not all(map(cache.flavors.needs_no_min, keys))
    if request.gang or is_limited or needs_a_min:
        return None
    (pod_set,) = request.pod_sets
    choices = tuple(c._replace(require=(), strays=0) if c.flavor else c for c in pod_set.choices)
    anywhere = pod_set._replace(nodes=cache.allowed_nodes(request.first), choices=choices)
    return fits._replace(request=request.with_pod_sets([anywhere]))
