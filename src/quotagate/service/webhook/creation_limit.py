"""--refuse-at-creation: a quota takes no more pods, waiting or not, than it could run."""

import time
from typing import NamedTuple

from quotagate.api.objects import PodObject
from quotagate.engine.model.amounts import Amounts, add_to, format_amount
from quotagate.engine.model.decisions import Membership
from quotagate.engine.model.objects import RESERVED_QUOTAS, Pod
from quotagate.service.informers.live_state import LiveState
from quotagate.service.webhook.reservations import new_ticket
from quotagate.service.webhook.review import Request


class _Arrival(NamedTuple):
    quota: str
    charge: Amounts
    expires: float


class CreationLimit:
    """Counts the gated pods that it has let through until the watch shows them."""

    def __init__(self, state: LiveState) -> None:
        self._state = state
        # By ticket, oldest first.
        self._arrivals: dict[str, _Arrival] = {}

    def has_arrived(self, ticket: str) -> None:
        self._arrivals.pop(ticket, None)

    def check(self, _: Request[PodObject], pod: Pod, membership: Membership) -> str | None:
        state = self._state
        if pod.exempt or pod.quota in RESERVED_QUOTAS:
            return None
        if pod.quota and not (state.quotas.get(pod.quota) or state.pending.quota(pod.quota)):
            return f"quota {pod.quota!r} does not exist"
        quota = state.quotas.get(membership.quota)
        if quota is None or quota.name in RESERVED_QUOTAS:
            return None
        limit, taken = quota.creation_limit, self._taken(quota.name, pod)
        over = [
            resource
            for resource in sorted(limit)
            if (asked := pod.charge.get(resource))
            and taken.get(resource, 0) + asked > limit[resource]
        ]
        if not over:
            return None
        requested, used, limited = (
            ",".join(f"{name}={format_amount(name, amounts.get(name, 0))}" for name in over)
            for amounts in (pod.charge, taken, limit)
        )
        return (
            f"exceeded quota: {quota.spec.namespace}/{quota.name}, "
            f"requested: {requested}, used: {used}, limited: {limited}"
        )

    def expect(self, pod: Pod, membership: Membership) -> str:
        """Returns the ticket for the pod to carry."""
        ticket = new_ticket()
        expires = time.monotonic() + self._state.policy.reservation_timeout
        self._arrivals[ticket] = _Arrival(membership.quota, pod.charge, expires)
        return ticket

    def _taken(self, quota: str, pod: Pod) -> Amounts:
        """Without the pod itself, which an earlier call of the webhook may have counted."""
        engine, now = self._state.engine, time.monotonic()
        for earlier in pod.tickets:
            self._arrivals.pop(earlier, None)
        taken = dict(engine.figures(quota).child_request)
        for ticket, arrival in list(self._arrivals.items()):
            if arrival.expires < now:
                del self._arrivals[ticket]
            elif arrival.quota == quota:
                add_to(taken, arrival.charge)
        for ticket in set(pod.tickets):
            if (held := engine.pod(ticket)) and held.key == pod.key:
                add_to(taken, held.charge, -1)
        return taken
