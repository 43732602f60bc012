"""One resource at one quota. Each resource forms a tree of its own, and totals sum upward."""

from collections.abc import Iterator
from typing import Literal

# demand   asked for, waiting or not          leaving  in `used`, but terminating or marked to go
# used     held by admitted pods              held     kept for a pod that is still gated
# lapsed   in `used`, but long unschedulable  outside  used by pods outside every quota
# going    the part of `leaving` that is terminating or evicted, not merely chosen
# pinned_… the non-preemptible part of another tally
Tally = Literal[
    "demand",
    "used",
    "leaving",
    "going",
    "held",
    "lapsed",
    "outside",
    "pinned_demand",
    "pinned_used",
    "pinned_held",
]
PLAIN_SUMS: tuple[Tally, ...] = ("going", "pinned_demand", "pinned_used", "pinned_held")


class Account:
    __slots__ = (
        "allocated", "children", "children_claim", "children_min", "demand", "division", "going",
        "guaranteed", "guarantees_usage", "kept", "lapsed", "later", "lends", "max", "min", "now",
        "outside", "parent", "pinned_demand", "pinned_held", "pinned_used", "quota", "resource",
        "scales_mins", "staying", "unweighted_children", "used", "want", "weight",
    )  # fmt: skip

    def __init__(self, quota: str | None, resource: str, *, minimum: int = 0, maximum: int = 0):
        # None at the root of a tree, where `max` is the capacity.
        self.quota = quota
        self.resource = resource
        self.min = minimum
        self.max = maximum
        self.weight = 0
        self.lends = True
        self.guarantees_usage = False
        self.scales_mins = False
        self.parent: Account | None = None
        self.children: dict[Account, None] = {}
        self.children_min = self.children_claim = self.unweighted_children = 0
        self.demand = self.want = self.allocated = self.guaranteed = 0
        self.used = self.going = self.lapsed = self.outside = 0
        self.pinned_demand = self.pinned_used = self.pinned_held = 0
        # `used` once leaving pods have gone and the pods that room is held for have started.
        self.staying = 0
        # The part of `min` that stays out of others' reach even when idle.
        self.kept = 0
        # `used` and `staying`, with each quota below counting for at least what it keeps.
        self.now = self.later = 0
        # The total last divided among the children, and their runtimes.
        self.division: tuple[int, dict[Account, int]] | None = None

    @property
    def request(self) -> int:
        return self.demand if self.lends else max(self.demand, self.min)

    @property
    def limit(self) -> int:
        return self.max - self.outside

    @property
    def is_tight(self) -> bool:
        """Whether a change under one child can move another child's runtime."""
        return self.children_claim > self.max - self.outside or self.unweighted_children > 0

    def path(self) -> Iterator["Account"]:
        account: Account | None = self
        while account is not None:
            yield account
            account = account.parent

    def open(self, parent: "Account") -> None:
        self.parent = parent
        parent.children[self] = None
        self._count_in_parent(parent, 1)
        self._add_demand(0)
        self._add_allocated(0)

    def close(self) -> None:
        """Take back all that this account passed up. Its children are closed already."""
        parent, self.parent = self.parent, None
        if parent is None:
            return
        del parent.children[self]
        self._count_in_parent(parent, -1)
        parent.children_claim -= max(self.want, self.guaranteed)
        parent._add_demand(-self.want)
        parent._add_allocated(-self.guaranteed)
        parent._add_use(
            -self.used, -self.staying, -max(self.now, self.kept), -max(self.later, self.kept)
        )
        for tally in PLAIN_SUMS:
            parent.post(tally, -getattr(self, tally))
        if self.lends:
            parent.post("lapsed", -self.lapsed)

    def keep(self, kept: int) -> None:
        now = max(self.now, kept) - max(self.now, self.kept)
        later = max(self.later, kept) - max(self.later, self.kept)
        self.kept = kept
        if self.parent is not None:
            self.parent._add_use(0, 0, now, later)

    def post(self, tally: Tally, amount: int) -> None:
        if tally == "demand":
            self._add_demand(amount)
        elif tally == "used":
            self._add_use(amount, amount, amount, amount)
            if self.guarantees_usage:
                self._add_allocated(amount)
        elif tally == "held":
            self._add_use(0, amount, 0, amount)
        elif tally == "leaving":
            self._add_use(0, -amount, 0, -amount)
        else:
            for account in self.path():
                setattr(account, tally, getattr(account, tally) + amount)
                if tally == "lapsed" and not account.lends:
                    break

    def _count_in_parent(self, parent: "Account", sign: int) -> None:
        parent.children_min += sign * self.min
        parent.unweighted_children += sign * (self.weight == 0 and self.max > 0)
        parent.division = None

    def _add_demand(self, amount: int) -> None:
        self.demand += amount
        parent = self.parent
        want = min(self.request, self.max)
        if parent is not None and want != self.want:
            parent.children_claim += max(want, self.guaranteed) - max(self.want, self.guaranteed)
            parent.division = None
            change, self.want = want - self.want, want
            parent._add_demand(change)

    def _add_allocated(self, amount: int) -> None:
        self.allocated += amount
        parent = self.parent
        guaranteed = max(self.allocated, self.min) if self.guarantees_usage else 0
        if parent is not None and guaranteed != self.guaranteed:
            parent.children_claim += max(self.want, guaranteed) - max(self.want, self.guaranteed)
            parent.division = None
            change, self.guaranteed = guaranteed - self.guaranteed, guaranteed
            parent._add_allocated(change)

    def _add_use(self, used: int, staying: int, now: int, later: int) -> None:
        account: Account | None = self
        while account is not None:
            account.used += used
            account.staying += staying
            account.now += now
            account.later += later
            if kept := account.kept:
                now = max(account.now, kept) - max(account.now - now, kept)
                later = max(account.later, kept) - max(account.later - later, kept)
            account = account.parent
