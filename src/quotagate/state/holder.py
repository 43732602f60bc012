"""The one engine of this process."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from quotagate.engine.engine import Engine
from quotagate.engine.model.policy import Policy
from quotagate.service.tasks import Signal

log = logging.getLogger(__name__)


class Books:
    """Read `engine` afresh after every await: a rebuild replaces it."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.engine = Engine(policy)
        self.broken = False
        # A fact has arrived, so there may be something to decide.
        self.stirred = Signal()
        self.rebuild_wanted = Signal()
        # Held to decide, and to change terms: half of the new weights would give wrong shares.
        self.turn = asyncio.Lock()
        # Called when the books break, and again when they start afresh.
        self.on_upset: Callable[[], None] = lambda: None

    def fail(self, cause: BaseException | str) -> None:
        """Trust the engine no further. Nothing is admitted until it has been rebuilt."""
        if not self.broken:
            error = cause if isinstance(cause, BaseException) else None
            log.error("rebuilding the books from the cluster: %s", cause, exc_info=error)
            self.broken = True
            self.rebuild_wanted.notify()
            self.on_upset()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """An exception in the block breaks the books, and goes no further."""
        try:
            yield
        except Exception as error:
            self.fail(error)

    def start_afresh(self) -> None:
        self.engine = Engine(self.policy)
        self.broken = False
        self.on_upset()
