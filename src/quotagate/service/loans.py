"""The loans of a live state, worked out without stalling the webhook."""

import time

from quotagate.service.tasks import paced
from quotagate.state.cluster import ClusterState
from quotagate.status.loans import Loans, loans_of

# They are worked out again only after this many times as long as it took.
_REST = 20


class RecentLoans:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._loans: Loans = {}
        self._good_until = 0.0

    async def get(self) -> Loans:
        if (started := time.monotonic()) >= self._good_until:
            self._loans = await paced(loans_of(self._state.engine))
            self._good_until = time.monotonic() + _REST * (time.monotonic() - started)
        return self._loans
