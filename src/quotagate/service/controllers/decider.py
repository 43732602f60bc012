"""Runs the engine whenever a fact or a deadline gives it work."""

import asyncio
from collections.abc import Callable

from quotagate.engine.model.decisions import Evict, Release
from quotagate.service import clock
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import Pacer, wait_until


class Decider:
    def __init__(
        self,
        state: LiveState,
        release: Callable[[Release], None],
        evict: Callable[[Evict], None],
    ) -> None:
        self._state = state
        self._release = release
        self._evict = evict
        self._stopped = False
        self.idle = True

    def stop(self) -> None:
        self._stopped = True

    async def run(self) -> None:
        # The first round puts the engine in charge, even if it has nothing to decide.
        await self._decide()
        while not self._stopped:
            due = self._state.engine.next_decision
            now = clock.now()
            if due is None or due > now:
                await self._state.health.stirred.wait(None if due is None else due - now)
            elif self._state.health.turn.locked():
                await wait_until(lambda: not self._state.health.turn.locked())
            elif self._state.current:
                await self._decide()
                await asyncio.sleep(0)
            else:
                # Half a list would show room that is taken, and expire reservations in vain.
                await wait_until(lambda: self._state.current)

    async def _decide(self) -> None:
        self.idle = False
        async with self._state.health.turn:
            pacer = Pacer()
            for action in self._state.engine.decide(clock.now()):
                if isinstance(action, Release):
                    self._release(action)
                elif action is not None:
                    self._evict(action)
                await pacer.breathe()
        self.idle = True
