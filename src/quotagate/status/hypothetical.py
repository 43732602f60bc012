"""A wait as shadow mode tells it, where nobody is ever evicted."""

from quotagate.engine.model.decisions import Wait
from quotagate.engine.model.wording import PodList, instant


def hypothetical(wait: Wait) -> Wait:
    if not wait.victims:
        return wait
    when = f"at {instant(wait.due)}" if wait.due else "now"
    return wait._replace(
        text=("it would wait for ", PodList(wait.victims), f" to be evicted {when}"), advice=""
    )
