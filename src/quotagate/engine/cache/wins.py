"""Who got its room by evicting, and who has lost such room again. See `preemption/rules.py`."""

from collections import Counter
from enum import IntEnum
from typing import NamedTuple

from quotagate.engine.cache.pods import PodRecord, charge_with
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.shares import runtime
from quotagate.engine.model.amounts import Amount, Amounts, is_device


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
    """Of one quota, since its own demand for what was contested last changed."""

    def __init__(self) -> None:
        self.returning: Counter[object] = Counter()
        self.lost: set[object] = set()
        self.contested: set[str] = set()


class Win(NamedTuple):
    rank: Rank
    # What demand was at the time, in the quota,
    history: _History
    # and anywhere: each resource that was scarce, its epoch, and the share that this gave.
    runtimes: tuple[tuple[str, Amount, Amount], ...]


class Wins:
    def __init__(self) -> None:
        self._histories: dict[Quota, _History] = {}
        # How often anything, and the demand for each resource that was ever won, has changed.
        self._changes = 0
        self._changes_of: dict[str, int] = {}

    def new(self, record: PodRecord, rank: Rank) -> Win:
        accounts = record.quota.accounts
        # A flavor's share also moves when waiting pods turn to another, which is no new demand.
        plain = (r for r in _scarce(record) if all(r != flavor.key for flavor in record.flavors))
        runtimes = tuple((r, self._epoch(r), runtime(accounts[r])) for r in plain if r in accounts)
        return Win(rank, self._history(record), runtimes)

    def rank_of(self, record: PodRecord) -> Rank | None:
        """What it won its room with. That ends when its quota's demand or share has changed."""
        win, accounts = record.win, record.quota.accounts
        if win is None or not self.is_current(record):
            return None
        if any(
            epoch != self._epoch(resource) and runtime(accounts[resource]) < share
            for resource, epoch, share in win.runtimes
            if resource in accounts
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
            self._history(record).lost.add(record.signature.kind)
            record.win = None

    def expect_back(self, record: PodRecord) -> None:
        self._history(record).returning[record.signature.kind] += 1

    def note_arrival(self, record: PodRecord) -> None:
        """A pod that replaces one which we evicted is no change in demand."""
        history = self._histories.get(record.quota)
        if history is not None and history.returning[kind := record.signature.kind]:
            history.returning[kind] -= 1
        else:
            self.note_demand(record)

    def note_demand(self, record: PodRecord) -> None:
        """A pod came or went. One that asks for nothing contested settles no contest."""
        asked = [resource for resource, amount in _asked(record).items() if amount]
        for resource in asked:
            if resource in self._changes_of:
                self._changes_of[resource] += 1
        history = self._histories.get(record.quota)
        if history is not None and not history.contested.isdisjoint(asked):
            del self._histories[record.quota]

    def demand_changed(self, quota: Quota | None) -> None:
        self._changes += 1
        if quota is not None:
            self._histories.pop(quota, None)

    def _epoch(self, resource: str) -> int:
        return self._changes + self._changes_of.setdefault(resource, 0)

    def _history(self, record: PodRecord) -> _History:
        """Of its quota, which now has a contest over what this pod asks for."""
        history = self._histories.setdefault(record.quota, _History())
        history.contested.update(_scarce(record))
        return history


def _asked(record: PodRecord) -> Amounts:
    return charge_with(record.pod, record.pod.shared_claims)


def _scarce(record: PodRecord) -> list[str]:
    """Its devices, with their flavors; or all that it asks for, if it has none."""
    asked = [r for r, amount in {**record.amounts, **_asked(record)}.items() if amount]
    return [*filter(is_device, asked)] or asked
