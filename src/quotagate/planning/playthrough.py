"""Playing the engine's decisions through, with stand-ins for the scheduler and the kubelets."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Evict, PodEviction, Reason, Release, Wait
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.model.policy import Policy
from quotagate.simulation.scheduler import Scheduler, as_released

_ON_NODE = (Stage.BOUND, Stage.RUNNING)
_UNPLACED = (Stage.RELEASED, Stage.UNSCHEDULABLE)
_NO_NODE = Wait(Reason.UNSCHEDULABLE, "no quota holds it back, but no node can take it")


class Waiting(NamedTuple):
    pod: Pod
    quota: str
    wait: Wait


class Outcome(NamedTuple):
    start: list[Release]
    wait: list[Waiting]
    go: list[PodEviction]


_MOMENT_SECONDS = 2
_MOST_MOMENTS = 10


def without_delays(policy: Policy) -> Policy:
    """The policy for an engine that is to be played through: what comes in the end, at once."""
    revoke_after = None if policy.revoke_after is None else 0
    return policy._replace(
        reclaim_delay=0, revoke_after=revoke_after, evictions_per_minute=sys.maxsize
    )


def play_through(engine: Engine, now: float) -> Outcome:
    """Runs the engine until it settles. Only moments pass, and no pod finishes."""
    return _Play(engine, now).run()


class _Play:
    def __init__(self, engine: Engine, now: float) -> None:
        self._engine, self._now = engine, now
        self._latest = now + _MOST_MOMENTS * _MOMENT_SECONDS
        self._given = {pod.uid: pod for pod in engine.pods()}
        self._scheduler = Scheduler(engine.nodes if engine.policy.check_nodes else ())
        self._unplaced: dict[str, Release] = {}
        self._started: dict[str, Release] = {}
        self._gone: dict[str, PodEviction] = {}
        for pod in self._given.values():
            if pod.stage in _ON_NODE:
                self._scheduler.add(pod)
            elif pod.stage in _UNPLACED and pod.grace_ends is None:
                self._unplaced[pod.uid] = Release(pod, engine.quota_of(pod.uid))

    def run(self) -> Outcome:
        moved = True
        while moved:
            moved = self._schedule() or self._let_a_moment_pass()
            for action in [each for each in self._engine.decide(self._now) if each]:
                moved = True
                if isinstance(action, Evict):
                    for eviction in action.per_pod():
                        self._evict(eviction)
                else:
                    self._unplaced[action.pod.uid] = as_released(action)
        return Outcome(
            [each for uid, each in self._started.items() if uid in self._given],
            list(self._waiting()),
            [each for uid, each in self._gone.items() if uid in self._given],
        )

    def _let_a_moment_pass(self) -> bool:
        """The engine puts an eviction off briefly while released pods find their nodes."""
        due = self._engine.next_decision
        if due is None or not self._now < due <= min(self._now + _MOMENT_SECONDS, self._latest):
            return False
        self._now = due
        return True

    def _waiting(self) -> Iterable[Waiting]:
        for uid, pod in self._given.items():
            if uid not in self._started and uid not in self._gone:
                wait = self._engine.why(uid, self._now)
                if wait := wait or (_NO_NODE if uid in self._unplaced else None):
                    yield Waiting(pod, self._engine.quota_of(uid), wait)

    def _schedule(self) -> bool:
        moved = False
        for uid, release in list(self._unplaced.items()):
            pod = (self._engine.pod(uid) or release.pod)._replace(placement=release.pod.placement)
            node = self._scheduler.node_for(release)
            if (node or not self._scheduler) and not pod.blocked_elsewhere:
                pod = pod._replace(stage=Stage.RUNNING, node=node, since=self._now)
                self._scheduler.add(pod)
                self._started[uid] = self._unplaced.pop(uid)._replace(pod=pod)
            elif pod.stage is not Stage.UNSCHEDULABLE:
                pod = pod._replace(stage=Stage.UNSCHEDULABLE, since=self._now)
            else:
                continue
            self._engine.set_pod(pod, self._now)
            moved = True
        return moved

    def _evict(self, eviction: PodEviction) -> None:
        pod = self._engine.pod(eviction.pod.uid) or eviction.pod
        self._engine.remove_pod(pod.uid, self._now)
        self._scheduler.remove(pod)
        self._unplaced.pop(pod.uid, None)
        self._started.pop(pod.uid, None)
        self._gone[pod.uid] = eviction
        # Its controller makes another, which keeps the quota's request up. Once, so that this ends.
        if pod.owner and pod.uid in self._given:
            again = pod._replace(uid=f"{pod.uid} again", stage=Stage.GATED, node=None, since=None)
            self._engine.set_pod(
                again._replace(
                    created=self._now,
                    tickets=(),
                    fast=False,
                    placement=self._given[pod.uid].placement,
                ),
                self._now,
            )
