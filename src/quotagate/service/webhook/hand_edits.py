"""Refuses edits by hand of what a QuotaTree has made."""

from contextlib import suppress

from quotagate.api import keys
from quotagate.api.trees.made import edit_refusal, patch_toward
from quotagate.common.errors import InputError
from quotagate.kube.objects import Json
from quotagate.service.informers.live_state import LiveState
from quotagate.service.webhook.review import PASSED, Request, Verdict, refuse


def quota_verdict(state: LiveState, request: Request[Json], name: str) -> Verdict | None:
    """None if no tree has a say. Its own writes pass in any order, as it was checked whole."""
    trees = state.trees
    if (tree := trees.owner_of(name)) not in trees.in_force:
        return None
    if request.object is None:
        return PASSED
    wanted, quota = trees.quota_manifests.get(name), state.reader.quota(request.object)
    if wanted is None or wanted["metadata"]["namespace"] != request.namespace:
        return None
    patch = patch_toward(quota, wanted)
    old = request.old_object and state.reader.quota(request.old_object)
    if not patch or (old and patch == patch_toward(old, wanted) and old.spec == quota.spec):
        return PASSED
    return refuse(edit_refusal("ElasticQuota", name, tree or ""))


def policy_verdict(state: LiveState, request: Request[Json]) -> Verdict | None:
    """For a policy whose spec changes."""
    wanted = state.trees.policy_manifests.get(request.name)
    if wanted is None or wanted["metadata"]["namespace"] != request.namespace:
        return None
    with suppress(InputError):
        if state.policies.read(request.object or {}) == state.policies.read(wanted):
            return PASSED
    tree = wanted["metadata"]["labels"][keys.MADE_FROM]
    return refuse(edit_refusal("QuotaPolicy", request.name, tree))
