"""Refuses a QuotaPolicy that is wrong in itself, and warns of one that does not suit its quota."""

import asyncio

import msgspec

from quotagate.api.policies.checks import MALFORMED, conflicts, overlaps, problem
from quotagate.common.errors import InputError
from quotagate.kube.objects import Json
from quotagate.service import clock
from quotagate.service.informers.live_state import LiveState
from quotagate.service.webhook.hand_edits import policy_verdict
from quotagate.service.webhook.review import PASSED, Call, Review, Verdict, refuse

_decode = msgspec.json.Decoder(Review[Json]).decode


async def review_policy(state: LiveState, call: Call) -> tuple[str, Verdict]:
    request = _decode(call.body).request
    manifest, old = request.object, request.old_object
    # A label or a finalizer can be changed even on a policy that was stored during an outage.
    if manifest is None or (old and old.get("spec") == manifest.get("spec")):
        return request.uid, PASSED
    if verdict := policy_verdict(state, request):
        return request.uid, verdict
    try:
        policy = state.policies.read(manifest)
    except InputError as error:
        return request.uid, refuse(str(problem(MALFORMED, request.name, str(error))))
    if found := await asyncio.to_thread(overlaps, policy, clock.now()):
        return request.uid, refuse(str(found[0]))
    # Its quota may be in the same `kubectl apply`, and come later.
    find, flavors = state.engine.quotas.get, state.engine.flavors.values()
    warnings = conflicts(policy, find, state.policies.windows_of, clock.now(), flavors)
    return request.uid, Verdict("passed", warnings=tuple(map(str, warnings)))
