"""What the recorders of usage and of history have in common."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from quotagate.common.errors import InputError
from quotagate.kube.errors import KubeError
from quotagate.service import settings as own
from quotagate.settings.model import Values

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 10


class BaseRecorder:
    """It outlives a term. `noun` is what it records."""

    def __init__(self, noun: str, settings: Values) -> None:
        self.settings = settings
        # The last save, for /metrics.
        self.metrics: list[bytes] = []
        self._noun, self._problem = noun, ""

    def saved(self, metrics: list[bytes]) -> None:
        self.metrics, self._problem = metrics, ""

    def failed(self, error: Exception) -> None:
        if str(error) != self._problem:
            log.warning("cannot record %s, still trying: %s", self._noun, error)
        self._problem = str(error)

    async def _keep_up(self, recording: Callable[[], Awaitable[None]]) -> None:
        """Starts again from what is stored whenever somebody else has changed that."""
        while True:
            try:
                await recording()
            except (KubeError, InputError) as error:
                self.failed(error)
            finally:
                self.metrics = []
            await asyncio.sleep(min(self.settings[own.USAGE_INTERVAL], _LONGEST_PAUSE))
