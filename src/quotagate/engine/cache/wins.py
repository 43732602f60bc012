"""Who got its room by evicting, and who has lost such room again. See `preemption/rules.py`."""

from collections import Counter
from enum import IntEnum
from typing import NamedTuple

from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.shares import runtime
from quotagate.engine.cache.tree import Quota


class Tier(IntEnum):
    """How well a workload's quota covers it. Lower is better."""

    FLAVOR_MIN = 0
    MIN = 1
    # In the scarce resource, be it a device or the only one that it is entitled to.
    SCARCE_MIN = 2
    SHARE = 3
    SCARCE_SHARE = 4
    NONE = 5


# The tier, and then the negated priority. Lower is better.
Rank = tuple[Tier, int]


class _History:
    """Of one quota, since its own demand last changed."""

    def __init__(self) -> None:
        self.returning: Counter[object] = Counter()
        self.lost: set[object] = set()


class Win(NamedTuple):
    rank: Rank
    # What demand was at the time, in the quota and anywhere, and the shares that it gave.
    history: _History
    epoch: int
    runtimes: tuple[tuple[str, int], ...]


class Wins:
    def __init__(self) -> None:
        self._histories: dict[Quota, _History] = {}
        self._epoch = 0

    def new(self, quota: Quota, rank: Rank) -> Win:
        runtimes = tuple((resource, runtime(a)) for resource, a in quota.accounts.items())
        return Win(rank, self._history(quota), self._epoch, runtimes)

    def rank_of(self, record: PodRecord) -> Rank | None:
        """What it won its room with. That ends when its quota's demand or share has changed."""
        win, accounts = record.win, record.quota.accounts
        if win is None or not self.is_current(record):
            return None
        if win.epoch != self._epoch and any(
            resource in accounts and runtime(accounts[resource]) < share
            for resource, share in win.runtimes
        ):
            return None
        return win.rank

    def is_current(self, record: PodRecord) -> bool:
        """Whether it has won, and its quota's demand has not changed since."""
        return record.win is not None and record.win.history is self._histories.get(record.quota)

    def has_history(self, quota: Quota) -> bool:
        return quota in self._histories

    def has_lost(self, record: PodRecord) -> bool:
        history = self._histories.get(record.quota)
        return history is not None and record.signature.kind in history.lost

    def was_evicted(self, record: PodRecord) -> bool:
        """Whether a pod of its kind was, winner or not."""
        history = self._histories.get(record.quota)
        return history is not None and record.signature.kind in history.returning

    def note_loss(self, record: PodRecord) -> None:
        if record.win is not None:
            self._history(record.quota).lost.add(record.signature.kind)
            record.win = None

    def expect_back(self, record: PodRecord) -> None:
        self._history(record.quota).returning[record.signature.kind] += 1

    def note_arrival(self, record: PodRecord) -> None:
        """A pod that replaces one which we evicted is no change in demand."""
        history = self._histories.get(record.quota)
        if history is not None and history.returning[kind := record.signature.kind]:
            history.returning[kind] -= 1
        else:
            self.demand_changed(record.quota)

    def demand_changed(self, quota: Quota | None) -> None:
        self._epoch += 1
        if quota is not None:
            self._histories.pop(quota, None)

    def _history(self, quota: Quota) -> _History:
        return self._histories.get(quota) or self._histories.setdefault(quota, _History())
