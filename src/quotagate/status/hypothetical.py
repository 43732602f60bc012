"""A wait or an eviction as shadow mode tells it, where nobody is ever evicted."""

from quotagate.engine.model.decisions import Evict, Wait
from quotagate.engine.model.wording import PodList, instant


def hypothetical(wait: Wait) -> Wait:
    if not wait.victims:
        return wait
    when = f"at {instant(wait.due)}" if wait.due else "now"
    return wait._replace(
        text=("it would wait for ", PodList(wait.victims), f" to be evicted {when}"), advice=""
    )


def hypothetical_eviction(evict: Evict) -> str:
    return f"It would be {evict.message[0].lower()}{evict.message[1:]}"
