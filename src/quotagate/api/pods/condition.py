"""Our condition on a pod, which says why it waits."""

from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.objects import PodObject
from quotagate.common.interning import shared_text


class Condition(NamedTuple):
    status: str
    reason: str
    message: str
    # The annotation that goes with it.
    outlook: str | None = None


RELEASED = Condition("True", "Released", "quotagate has let the pod through")


def read_condition(pod: PodObject) -> Condition | None:
    """None unless it has yet to come to its last word, RELEASED."""
    found = pod.condition(keys.ADMITTED_CONDITION)
    if found is None or found.reason == RELEASED.reason:
        return None
    status, reason, message = map(shared_text, (found.status, found.reason, found.message))
    outlook = pod.metadata.annotations.get(keys.OUTLOOK)
    return Condition(status, reason, message, outlook and shared_text(outlook))
