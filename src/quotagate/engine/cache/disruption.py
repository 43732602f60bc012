"""PodDisruptionBudgets, read as the Eviction API reads them."""

from collections import Counter
from collections.abc import Iterable

from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.objects import DisruptionBudget, Stage
from quotagate.engine.model.selectors import selects

BudgetKey = tuple[str, str]


class DisruptionBudgets:
    def __init__(self) -> None:
        self.changes = 0
        self._by_namespace: dict[str, dict[str, DisruptionBudget]] = {}
        # Victims that a budget's status does not show yet.
        self._victims: dict[PodRecord, tuple[BudgetKey, ...]] = {}
        self._spent: Counter[BudgetKey] = Counter()

    def change(self, namespace: str, name: str, budget: DisruptionBudget | None) -> None:
        self.changes += 1
        budgets = self._by_namespace.setdefault(namespace, {})
        if budget is None:
            budgets.pop(name, None)
        else:
            budgets[name] = budget
        if not budgets:
            del self._by_namespace[namespace]

    def covering(self, record: PodRecord) -> tuple[BudgetKey, ...]:
        """The budgets that its eviction would spend. With two, it would be refused."""
        pod = record.pod
        budgets = self._by_namespace.get(pod.namespace)
        if not budgets or pod.stage is not Stage.RUNNING or pod.grace_ends is not None:
            return ()
        found = [budget for budget in budgets.values() if selects(budget.selector, pod.labels)]
        if len(found) == 1 and not pod.ready and found[0].lets_unready_go:
            return ()
        return tuple((pod.namespace, budget.name) for budget in found)

    def of_pods(self, records: Iterable[PodRecord]) -> dict[BudgetKey, DisruptionBudget]:
        """Each budget that covers one of these pods."""
        keys = (key for record in records for key in self.covering(record))
        return {key: self._by_namespace[key[0]][key[1]] for key in keys}

    def left(self, key: BudgetKey) -> int:
        return max(self._allowed(key) - self._spent[key], 0)

    def spend(self, record: PodRecord) -> bool:
        """Returns whether some budget is spent on it."""
        if record not in self._victims and (keys := self.covering(record)):
            self._victims[record] = keys
            self._spent.update(keys)
        return record in self._victims

    def refund(self, record: PodRecord) -> tuple[BudgetKey, ...]:
        if keys := self._victims.pop(record, ()):
            self._spent -= Counter(keys)
        return keys

    def is_spent_on(self, record: PodRecord) -> bool:
        """Whether its eviction is paid for. A plan that will overrule a budget has paid nothing."""
        if record not in self._victims:
            return False
        keys = self._victims[record]
        is_within = len(keys) == 1 and self._spent[keys[0]] <= self._allowed(keys[0])
        return is_within or record.evicted_at is not None

    def _allowed(self, key: BudgetKey) -> int:
        budget = self._by_namespace.get(key[0], {}).get(key[1])
        return budget.allowed if budget else 0
