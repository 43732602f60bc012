"""What the engine says once it has had its turn, and how that weighs against the leader's word."""

from collections import deque
from collections.abc import Sequence

from quotagate.api.pods.outlook import outlook_of
from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.objects import Pod
from quotagate.explain import record
from quotagate.explain.record import Statement
from quotagate.planning.scene import Scene


def settled_engine(scene: Scene) -> Engine:
    """One that has released what it can, and planned what it would evict."""
    # With a delay, a reclaim stays a plan.
    engine = scene.engine(scene.policy._replace(reclaim_delay=max(scene.policy.reclaim_delay, 1)))
    while (due := engine.next_decision) is not None and due <= scene.now:
        deque(engine.decide(scene.now), maxlen=0)
    return engine


def settled_waits(scene: Scene, pods: Sequence[Pod]) -> dict[str, Wait | None]:
    """By UID, why each waits once the engine has had its say. None if it would be released."""
    engine = settled_engine(scene)
    return {pod.uid: engine.why(pod.uid, scene.now) for pod in pods}


def best_statement(wait: Wait | None, said: Statement | None) -> Statement:
    """Our own numbers are fresher than the leader's, but it alone knows its plans and holds."""
    if said and (wait is None or said.reason in record.HISTORICAL):
        return said
    if said and wait and (said.outlook.starts_by or wait.starts_by or said.outlook.held):
        return said
    if wait is None:
        return Statement(Reason.QUEUED.value, "nothing holds it back")
    if wait.reason is Reason.RECLAIM_PLANNED:
        return Statement(wait.reason.value, "others hold its room, which is to be taken back")
    return Statement(wait.reason.value, wait.message, outlook_of(wait, None))
