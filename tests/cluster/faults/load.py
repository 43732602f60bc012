"""A steady stream of pods that keeps every quota at its max, and borrowers being reclaimed."""

import asyncio
from dataclasses import replace
from itertools import count

from quotagate.kube.errors import ApiError, KubeError
from quotagate.kube.resources import PODS
from tests.cluster.faults.checker import Limits
from tests.support.cluster import objects
from tests.support.cluster.hardware import only

QUOTAS = {
    "parent": Limits(8, 8),
    "owner": Limits(4, 6, "parent"),
    "borrower": Limits(4, 8, "parent"),
    "gangs": Limits(5, 5),
    # With room to spare most of the time, so that it takes the fast path.
    "quick": Limits(4, 4),
    "canary": Limits(2, 2),
}
GANG_SIZE = 3
_TICK_SECONDS = 0.2


class Load:
    def __init__(self, client, checker, random):
        self.paused = False
        self.refusals = []
        self._client = replace(client, attempts=1, timeout=15)
        self._checker = checker
        self._random = random
        self._numbers = count()
        self._in_flight = {}
        self._members_seen = set()
        self._broken_gangs = set()

    @property
    def idle(self):
        return not self._in_flight

    async def run(self):
        async with asyncio.TaskGroup() as self._group:
            while True:
                self._sweep()
                if not self.paused:
                    self._submit()
                await asyncio.sleep(_TICK_SECONDS)

    def _submit(self):
        chance = self._random.random
        if self._live("borrower") < 7:
            self._single("borrower", 2000, 4000)
        if not self._live("owner") and chance() < 0.3:
            for _ in range(3):
                self._single("owner", 200, 500)
        if self._live("gangs") <= GANG_SIZE:
            self._gang()
        if self._live("quick") < 2 and chance() < 0.4:
            for _ in range(self._random.choice((1, 1, 4))):
                self._single("quick", 100, 400)
        if "models" in self._checker.quotas and self._live("models") < 5:
            model = self._random.choice((None, only("H100"), only("A100")))
            self._single("models", 500, 2000, cpu=1, gpu=1, spec=model)
        if self._live("outside") < 3 and chance() < 0.2:
            self._single(None, 100, 400)
        borrowers = [name for name in self._checker.pods if name.startswith("borrower")]
        if borrowers and chance() < 0.1:
            self._start(name := self._random.choice(borrowers), self._delete, name)

    def _live(self, prefix):
        stored = {name for name, pod in self._checker.pods.items() if not pod.finished}
        return sum(name.startswith(prefix) for name in stored | self._in_flight.keys())

    def _single(self, quota, shortest, longest, **options):
        name = f"{quota or 'outside'}-{next(self._numbers)}"
        run_for = f"{self._random.randint(shortest, longest)}ms"
        options = {"cpu": self._random.choice((1, 1, 2)), "run_for": run_for} | options
        pod = objects.pod(name, quota, **options)
        self._start(name, self._create, pod)

    def _gang(self):
        gang = f"gangs-{next(self._numbers)}"
        for member in range(GANG_SIZE):
            options = {"gang": gang, "gang_size": GANG_SIZE, "run_for": "500ms"}
            pod = objects.pod(f"{gang}.{member}", "gangs", **options)
            self._start(f"{gang}.{member}", self._create, pod)

    def _sweep(self):
        """A gang's members go together, as a Job's would: when all are done, or one is lost."""
        pods = self._checker.pods
        self._broken_gangs |= {name.partition(".")[0] for name in self._members_seen - pods.keys()}
        self._members_seen = {name for name in pods if name.startswith("gangs")}
        busy = {name.partition(".")[0] for name, pod in pods.items() if not pod.finished}
        busy -= self._broken_gangs
        for name in list(pods):
            if name.partition(".")[0] not in busy:
                self._start(name, self._delete, name)

    def _start(self, name, action, argument):
        if name not in self._in_flight:
            self._in_flight[name] = task = self._group.create_task(action(argument))
            task.add_done_callback(lambda _: self._in_flight.pop(name))

    async def _create(self, pod):
        """Tries until it exists, as a controller would."""
        name = pod["metadata"]["name"]
        while True:
            try:
                await self._client.create(PODS, pod)
                return
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 409:
                    return
                if _is_our_refusal(error):
                    self.refusals.append(str(error))
                    if name.startswith("outside"):
                        self._checker.breach("harmless", f"{name} was refused: {error}")
            await asyncio.sleep(0.5)

    async def _delete(self, name):
        try:
            await self._client.delete(PODS, name, "default")
        except KubeError as error:
            if _is_our_refusal(error):
                self._checker.breach("harmless", f"{name} could not be deleted: {error}")


def _is_our_refusal(error):
    return isinstance(error, ApiError) and "quotagate" in error.message
