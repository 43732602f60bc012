"""The watches of kinds that a cluster may not have, or may not let us read."""

import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from quotagate.kube.resources import Resource
from quotagate.kube.watcher import Event, RelistDone, State
from quotagate.service.informers.informer import Informer, Wiring
from quotagate.state.store import Store
from quotagate.workloads.registry import Sight
from quotagate.workloads.targets import PLAIN_OWNERS

T = TypeVar("T")

# A pod that names an absent kind makes us look at once, so the poll can be slow.
_ABSENT_POLL_SECONDS = 60
_FRESH_SECONDS = 0.5
# Another project's conversion webhook can hang a list, and must not stop every decision.
_STALL_SECONDS = 15


class OptionalInformer(Informer[T]):
    """A kind that may be absent, forbidden or broken, which only its own pods wait for."""

    def __init__(self, store: Store[T], wiring: Wiring, listed: Callable[[Resource], None]):
        super().__init__(store, wiring)
        self.watcher.absent_poll = _ABSENT_POLL_SECONDS
        self._listed = listed
        self._heard = time.monotonic()
        self._absent = self._looking = self.is_listed = False

    @property
    def is_stuck(self) -> bool:
        if self.resource in PLAIN_OWNERS:
            # Their pods wait for no owner, so only the list can tell that one is stopped.
            return self.is_refused
        return self.watcher.error is not None or time.monotonic() - self._heard > _STALL_SECONDS

    def sight(self, fresh: bool) -> Sight:
        if fresh and self._absent and not self.is_refused:
            if not self._looking and time.monotonic() - self._heard > _FRESH_SECONDS:
                self._looking = True
                self.watcher.relist()
            if self._looking:
                return Sight.WATCHED
        return Sight.BLIND if self._absent or self.is_refused else Sight.WATCHED

    def catch_up(self) -> None:
        """The last leader may have stopped an owner a moment ago."""
        is_in_vain = self._absent or self.is_refused or (self.is_stuck and not self.is_listed)
        if not is_in_vain:
            self.is_listed, self._heard = False, time.monotonic()
            self.watcher.relist()

    def follow_restart(self) -> None:
        """Its store keeps all that it has read."""

    def handle(self, event: Event[T]) -> None:
        self._heard = time.monotonic()
        super().handle(event)
        if isinstance(event, RelistDone):
            self._looking, self.is_listed = False, True
            self._absent = self.watcher.state is State.ABSENT
            self._listed(self.resource)


class OptionalInformers:
    """`listed` is told each kind at the end of a whole list."""

    def __init__(
        self, stores: Iterable[Store[Any]], wiring: Wiring, listed: Callable[[Resource], None]
    ) -> None:
        def note_listed(resource: Resource) -> None:
            self._unlisted.pop(resource, None)
            listed(resource)

        self.by_resource = {s.resource: OptionalInformer(s, wiring, note_listed) for s in stores}
        self._unlisted = dict(self.by_resource)

    @property
    def current(self) -> bool:
        """Whether each kind has been listed, or is not worth waiting for."""
        return not self._unlisted or all(each.is_stuck for each in self._unlisted.values())

    def await_lists(self) -> None:
        """Call it after `catch_up`."""
        self._unlisted = {r: each for r, each in self.by_resource.items() if not each.is_listed}
