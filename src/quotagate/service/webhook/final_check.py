"""Refuses a pod that another webhook changed, or put in a quota, after our last look at it."""

import msgspec

from quotagate.api.objects import PodObject, PodStatus
from quotagate.common.errors import InputError
from quotagate.engine.model.objects import Stage
from quotagate.service.informers.live_state import LiveState
from quotagate.service.webhook.forward import Forwarder
from quotagate.service.webhook.pod_steps import is_what_it_claims
from quotagate.service.webhook.reservations import earlier_reservation, give_back
from quotagate.service.webhook.review import PASSED, Call, Review, Verdict, refuse

_FORWARD_SECONDS = 5


_decode = msgspec.json.Decoder(Review[PodObject]).decode


async def final_check(state: LiveState, forwarder: Forwarder, call: Call) -> tuple[str, Verdict]:
    request = _decode(call.body).request
    if (manifest := request.object) is None:
        raise InputError("request.object is missing")
    manifest.status = PodStatus()
    pod = state.reader.pod(manifest)
    membership = state.engine.membership(request.namespace, pod.quota)
    if refusal := is_what_it_claims(request, pod, membership):
        return request.uid, refuse(refusal)
    unreserved = request.dry_run and pod.node
    if pod.stage is Stage.GATED or pod.exempt or not membership.gated or unreserved:
        return request.uid, PASSED
    if verdict := await forwarder.ask_leader(call, _FORWARD_SECONDS):
        return request.uid, verdict
    named = not manifest.metadata.generate_name
    earlier = earlier_reservation(state, call, pod, membership, named=named)
    if earlier and earlier.covers:
        return request.uid, PASSED
    if earlier and call.genuine:
        give_back(state, earlier.ticket)
    return request.uid, refuse(
        f"the pod belongs to quota {membership.quota}, but quotagate has not checked it as it "
        "is. Try again. If this repeats, another mutating webhook changes the pod after "
        "quotagate's last turn: give its configuration a name that sorts before 'quotagate'"
    )
