"""The room that the fast path keeps for a pod, across all the calls of one create."""

import secrets
from typing import NamedTuple

from quotagate.api import keys
from quotagate.engine.model.decisions import Membership
from quotagate.engine.model.objects import Pod
from quotagate.service import clock
from quotagate.service.informers.live_state import LiveState
from quotagate.service.webhook.review import Call

# The API server notes in managedFields each key that the client sent, and none that a webhook adds.
_STAMP_FROM_CLIENT = f'"f:{keys.ADMISSION}"'.encode()


class Earlier(NamedTuple):
    ticket: str
    # False if a later webhook has made the pod larger, or moved it to another quota.
    covers: bool


def new_ticket() -> str:
    return secrets.token_hex(12)


def give_back(state: LiveState, ticket: str) -> None:
    with state.guarded():
        state.engine.remove_pod(ticket, clock.now())
    state.stir()


def earlier_reservation(
    state: LiveState, call: Call, pod: Pod, membership: Membership, *, named: bool
) -> Earlier | None:
    """What an earlier call reserved for this very pod, and not for one that it was copied from."""
    if not pod.tickets or (not named and _STAMP_FROM_CLIENT in call.body):
        return None
    engine, ticket = state.engine, pod.tickets[-1]
    held = engine.pod(ticket)
    # A stored pod's UID could be passed off as a ticket, but has dashes.
    if held is None or "-" in ticket or held.namespace != pod.namespace:
        return None
    # The API server completes a generated name, cut to 58 characters, before it validates.
    if held.name != pod.name and (named or not pod.name.startswith(held.name[:58])):
        return None
    covers = (
        engine.quota_of(ticket) == membership.quota
        and not (membership.refusal or pod.veto)
        and (held.node, held.gang, held.preemptible) == (pod.node, pod.gang, pod.preemptible)
        and all(amount <= held.charge.get(name, 0) for name, amount in pod.charge.items())
    )
    return Earlier(ticket, covers)
