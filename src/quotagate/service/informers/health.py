"""Whether the engine can be trusted, and the signals between those who feed it and who run it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from quotagate.common.listeners import Listeners
from quotagate.service.tasks import Signal

log = logging.getLogger(__name__)


class Health:
    def __init__(self) -> None:
        self.broken = False
        # A fact has arrived, so there may be something to decide.
        self.stirred = Signal()
        self.rebuild_wanted = Signal()
        # Held to decide, and to change terms: half of the new weights would give wrong shares.
        self.turn = asyncio.Lock()
        # Each is called when the books break, and again when they start afresh.
        self.listeners: Listeners[[]] = Listeners()

    def fail(self, cause: BaseException | str) -> None:
        """Trust the engine no further. Nothing is admitted until it has been rebuilt."""
        if not self.broken:
            error = cause if isinstance(cause, BaseException) else None
            log.error("rebuilding the books from the cluster: %s", cause, exc_info=error)
            self.rebuild_wanted.notify()
            self.set_broken(True)

    def set_broken(self, broken: bool) -> None:
        self.broken = broken
        self.listeners.tell()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """An exception in the block breaks the books, and goes no further."""
        try:
            yield
        except Exception as error:
            self.fail(error)
