"""A waiting pod's reason as an event, since `kubectl describe` shows no condition's message."""

import time
from collections.abc import Callable

from quotagate.api.pods.condition import RELEASED, Condition
from quotagate.engine.model.objects import Pod
from quotagate.kube.resources import PODS
from quotagate.service.controllers.events import Events

# The API server keeps an event for an hour.
_RENEW_SECONDS = 1800


class WaitEvents:
    def __init__(self, events: Events, clock: Callable[[], float] = time.monotonic) -> None:
        self._events = events
        self._clock = clock
        self._posted: dict[str, float] = {}

    def is_fading(self, uid: str) -> bool:
        """A pod not seen before is taken to have had its event from the previous leader."""
        now = self._clock()
        return now - self._posted.setdefault(uid, now) > _RENEW_SECONDS

    def post(self, pod: Pod, condition: Condition, *, is_news: bool) -> None:
        if condition != RELEASED and (is_news or self.is_fading(pod.uid)):
            self._posted[pod.uid] = self._clock()
            self._events.emit(PODS, pod, condition.reason, condition.message, "Normal")

    def keep_only(self, is_waiting: Callable[[str], bool]) -> None:
        self._posted = {uid: posted for uid, posted in self._posted.items() if is_waiting(uid)}
