"""What only the leader knows of a waiting pod, as the annotation that goes with its condition."""

import msgspec

from quotagate.engine.model.decisions import ReservationState, Wait
from quotagate.engine.model.wording import instant

# As many as a message names, so that the annotation changes only when the message does.
_MOST_LISTED = 3


class Outlook(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    # When its victims are evicted, and the first of them that the reader may know of.
    evicts_at: str | None = None
    victims: tuple[str, ...] = ()
    starts_by: str | None = None
    # Held room has a part in the wait, be it held for this pod or for others.
    held: bool = False

    @property
    def annotation(self) -> str | None:
        return None if self == _NOTHING else msgspec.json.encode(self).decode()


_NOTHING = Outlook()


def outlook_of(wait: Wait, tenant: str | None) -> Outlook:
    """For the tenant of that namespace, or with None for an admin."""
    due = wait.due if wait.reservation is ReservationState.PLANNED else None
    victims = [pod.key for pod in wait.victims if due and tenant in (None, pod.namespace)]
    counts_held_room = any(limit.held for limit in wait.limits[:_MOST_LISTED])
    return Outlook(
        instant(due) if due else None,
        tuple(victims[:_MOST_LISTED]),
        instant(wait.starts_by) if wait.starts_by else None,
        bool(wait.reservation or wait.holder or counts_held_room),
    )


def read_outlook(text: str | None) -> Outlook:
    """Whoever may edit the pod can write anything there, so no decision may rest on it."""
    try:
        return msgspec.json.decode(text, type=Outlook) if text else _NOTHING
    except (msgspec.DecodeError, RecursionError):
        return _NOTHING
