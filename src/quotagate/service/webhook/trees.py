"""Refuses a QuotaTree that has any problem."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec

from quotagate.api import keys
from quotagate.api.annotations import parse_object
from quotagate.api.policies.checks import conflicts
from quotagate.api.quotas.quota import Problem, Quota
from quotagate.api.trees.tree import Tree, TreeQuota, read_tree
from quotagate.common.errors import InputError
from quotagate.engine.model.objects import QuotaSpec
from quotagate.kube.objects import Json
from quotagate.policies.model import Window
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import wait_until
from quotagate.service.webhook.forward import Forwarder
from quotagate.service.webhook.missing_limits import missing_limits_of
from quotagate.service.webhook.review import PASSED, Call, Review, Verdict, refuse
from quotagate.state.tree_review import review_tree

_decode = msgspec.json.Decoder(Review[Json]).decode
_WATCH_SECONDS = 0.5
_CURRENT_SECONDS = 3
_FORWARD_SECONDS = 6
_MOST_SAID = 10


async def review(state: LiveState, forwarder: Forwarder, call: Call) -> tuple[str, Verdict]:
    request = _decode(call.body).request
    manifest, old = request.object, request.old_object
    if manifest and (typos := _lost_on_the_way(state, manifest, old)):
        return request.uid, refuse("; ".join(_some(typos)))
    if manifest is None or (old and old.get("spec") == manifest.get("spec")):
        return request.uid, PASSED
    # The leader must know of it, or it would let in pods that this tree is about to bind.
    if verdict := await forwarder.ask_leader(call, _FORWARD_SECONDS):
        return request.uid, verdict
    if not await wait_until(lambda: state.current, _CURRENT_SECONDS):
        return request.uid, refuse("quotagate is still reading the cluster: try again in a moment")
    tree, problems = await _once_the_watch_is_in(state, manifest)
    if problems:
        return request.uid, refuse("; ".join(_some(problems)))
    changed = {
        name: each for name, each in tree.quotas.items() if state.trees.made.get(name) != each
    }
    if call.genuine and not request.dry_run:
        state.pending.add_tree(changed, partial(_has_landed, state, manifest))
    return request.uid, Verdict("passed", warnings=_some(_warnings(state, tree, changed)))


def _lost_on_the_way(state: LiveState, manifest: Json, old: Json | None) -> list[Problem]:
    """`kubectl apply` takes a key with no value as a deletion, and notes the file as it was."""
    text, before = (
        ((each or {}).get("metadata", {}).get("annotations") or {}).get(keys.LAST_APPLIED, "")
        for each in (manifest, old)
    )
    if text == before or "null" not in text:
        return []
    with suppress(InputError):
        written = parse_object(text, keys.LAST_APPLIED).get("spec")
        return read_tree("", written, state.trees.flavor_resources()).problems
    return []


async def _once_the_watch_is_in(state: LiveState, manifest: Json) -> tuple[Tree, list[Problem]]:
    """One apply may hold a tree, and before it a Flavor or an annotation that it needs."""
    tree, problems = review_tree(state, manifest)
    if problems:
        await asyncio.sleep(_WATCH_SECONDS)
        return review_tree(state, manifest)
    return tree, problems


def _has_landed(state: LiveState, manifest: Json) -> bool:
    stored = state.trees.by_name.get(manifest["metadata"].get("name", ""))
    return stored is not None and stored.generation >= manifest["metadata"].get("generation", 1)


def _some(problems: list[Problem]) -> tuple[str, ...]:
    rest = len(problems) - _MOST_SAID
    return (*map(str, problems[:_MOST_SAID]), *[f"and {rest} more"] * (rest > 0))


def _warnings(state: LiveState, tree: Tree, changed: dict[str, TreeQuota]) -> list[Problem]:
    """About the quotas that change. What holds for all of them is said once."""

    def quota_of(name: str) -> Quota:
        return state.reader.quota(tree.quotas[name].manifest(""))

    def spec_of(name: str) -> QuotaSpec:
        return quota_of(name).spec

    def windows_of(spec: QuotaSpec) -> tuple[Window, ...]:
        policy = tree.quotas[spec.name].policy_manifest("")
        return state.policies.read(policy).windows if policy else ()

    found: list[Problem] = []
    for quota in islice(changed.values(), 1):
        found += missing_limits_of(quota_of(quota.name), state.quotas.get(quota.name), state)
    for policy in filter(None, (quota.policy_manifest("") for quota in changed.values())):
        found += conflicts(
            state.policies.read(policy),
            spec_of,
            windows_of,
            state.now(),
            state.engine.flavors.values(),
        )
    return found
