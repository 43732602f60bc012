"""When an owner that we suspended may be resumed."""

from typing import NamedTuple

from quotagate.workloads.model import Resume

# How long its controller has to say that it is suspended. Not every kind does.
_REPORT_SECONDS = 2
# For the controller's own cache to show that the last pod has gone.
_LAG_SECONDS = 1
# How long we wait for a controller that does nothing, or for a pod that somebody keeps under it.
_LONGEST_SECONDS = 30


class Remains(NamedTuple):
    """What is left of a suspended owner."""

    # It has pods that nobody has deleted, and pods that are deleted but still in the API.
    live: bool
    stopping: bool
    # What its controller says of it.
    halted: bool
    ended: bool


def waits_for_pods(resume: Resume, remains: Remains) -> bool:
    return remains.stopping and resume is not Resume.ONCE_PODS_ARE_STOPPING


class Countdown:
    def __init__(self, resume: Resume, now: float) -> None:
        self._resume = resume
        self._began = self._last_pod = now

    def is_over(self, remains: Remains, now: float) -> bool:
        if remains.ended:
            return True
        if waits_for_pods(self._resume, remains):
            # However long they take: its controller would count them as failed, or as done.
            self._last_pod = now
            return False
        if remains.live:
            self._last_pod = now
            return now - self._began > _LONGEST_SECONDS
        quiet = now - self._last_pod
        match self._resume:
            case Resume.ONCE_PODS_ARE_STOPPING:
                return remains.halted or quiet > _REPORT_SECONDS
            case Resume.ONCE_PODS_ARE_GONE:
                return quiet > _REPORT_SECONDS
            case Resume.ONCE_GONE_AND_REPORTED:
                return quiet > (_LAG_SECONDS if remains.halted else _LONGEST_SECONDS)
