"""The PodDisruptionBudgets."""

from quotagate.api.disruption_budgets import read_budget
from quotagate.engine.model.objects import DisruptionBudget
from quotagate.kube.objects import Json
from quotagate.kube.resources import DISRUPTION_BUDGETS
from quotagate.state.store import EngineHolder, Store


class BudgetStore(Store[Json]):
    def __init__(self, holder: EngineHolder) -> None:
        super().__init__(DISRUPTION_BUDGETS, Json, holder)
        self.by_key: dict[str, DisruptionBudget] = {}

    def put(self, key: str, stored: Json) -> None:
        self.set(read_budget(stored))

    def set(self, budget: DisruptionBudget) -> None:
        self.by_key[f"{budget.namespace}/{budget.name}"] = budget
        self._holder.engine.set_disruption_budget(budget)

    def drop(self, key: str) -> None:
        self.by_key.pop(key, None)
        self._holder.engine.remove_disruption_budget(*key.split("/"))

    def refill(self) -> None:
        for budget in self.by_key.values():
            self._holder.engine.set_disruption_budget(budget)
