"""One quota: its place in its tree, its accounts, and what is known of its pods."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from quotagate.engine.cache.accounts import Account, ByAccount, Tally
from quotagate.engine.model.amounts import (
    Amount,
    Amounts,
    is_cpu,
    is_device,
)
from quotagate.engine.model.objects import (
    QuotaSpec,
)
from quotagate.engine.model.terms import NO_TERMS

if TYPE_CHECKING:
    from quotagate.engine.cache.pods import PodRecord

_MOST_NOTED = 256


class Quota:
    """A root, a parent or a leaf."""

    __slots__ = (
        "__weakref__",
        "accounts",
        "ancestors",
        "changed_pods",
        "changes",
        "charged_for",
        "children",
        "grouping",
        "outside",
        "own",
        "parent",
        "priorities",
        "spec",
        "terms",
    )  # fmt: skip

    def __init__(self, spec: QuotaSpec, *, outside: bool = False) -> None:
        self.spec = spec
        self.terms = NO_TERMS
        # The default and system quotas stand outside every tree.
        self.outside = outside
        # None for those two, for a root, and for a quota that cannot be reached from a root.
        self.parent: Quota | None = None
        self.ancestors: tuple[Quota, ...] = ()
        self.children: dict[Quota, None] = {}
        self.accounts: dict[str, Account] = {}
        # What its own pods post, in every resource. Accounts are rebuilt from this.
        self.own: defaultdict[Tally, dict[str, Amount]] = defaultdict(dict)
        # How many of its admitted, preemptible pods have each priority.
        self.priorities: dict[int, int] = {}
        # How many of its admitted pods are charged for each set of resources.
        self.charged_for: dict[frozenset[str], int] = {}
        # Goes up whenever one of its own admitted pods changes.
        self.changes = 0
        # What the last search for victims made of its pods, and those that have changed since.
        self.grouping: Any = None
        self.changed_pods: list[PodRecord] = []

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def path(self) -> tuple["Quota", ...]:
        return (self, *self.ancestors)

    @property
    def is_unsettled(self) -> bool:
        return self.spec.unsettled or (self.parent is not None and self.parent.is_unsettled)

    def note_change(self, record: "PodRecord | None") -> None:
        """None stands for all of its pods."""
        self.changes += 1
        if self.grouping is None:
            return
        if record is not None and len(self.changed_pods) < _MOST_NOTED:
            self.changed_pods.append(record)
        else:
            self.grouping, self.changed_pods = None, []

    def inherited(self, duration: str) -> float | None:
        """A duration of its own terms, or else of the nearest ancestor's that set it."""
        for level in self.path:
            if (seconds := getattr(level.terms, duration)) is not None:
                return float(seconds)
        return None

    @property
    def keeps_budgets(self) -> bool:
        stated = (level.terms.keep_budgets for level in self.path)
        return next((each for each in stated if each is not None), False)

    @property
    def runs_pods_without_devices(self) -> bool:
        return not all(map(self.limits_a_device, self.charged_for))

    def limits_a_device(self, resources: Iterable[str]) -> bool:
        return any(r in self.accounts and is_device(r) and not is_cpu(r) for r in resources)

    def add_own(self, totals: ByAccount, amounts: Amounts) -> None:
        """Count the amounts at its accounts. A resource that it has none for is not limited."""
        for resource, amount in amounts.items():
            if amount and (account := self.accounts.get(resource)):
                totals[account] = totals.get(account, 0) + amount

    def subtree(self) -> list["Quota"]:
        """Itself and its descendants, parents first."""
        quotas = [self]
        for quota in quotas:
            quotas.extend(quota.children)
        return quotas
