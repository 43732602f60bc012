"""What ruled out victims that would otherwise have done, in words."""

from collections.abc import Hashable

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.disruption import BudgetKey
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.amounts import format_amount
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.queue.backoff import BackoffTable


class Obstacles:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.budgets: dict[BudgetKey, None] = {}
        self.shield: tuple[BudgetKey, ...] | PodRecord | None = None
        self.standoff: Account | None = None
        self.winner: PodRecord | None = None
        # A released pod that would take the room, and cannot be stopped.
        self.rival: PodRecord | None = None

    @property
    def subjects(self) -> list[Hashable]:
        """A change to one of these is worth a new search at once."""
        shield = self.shield
        return [*self.budgets, *(shield if isinstance(shield, tuple) else filter(None, [shield]))]


def describe(obstacles: Obstacles, cache: Cache, backoff: BackoffTable) -> Wait | None:
    shield = obstacles.shield
    if isinstance(shield, tuple):
        names = " and ".join("/".join(key) for key in shield)
        message = f"a pod in its way is under PodDisruptionBudgets {names}"
        return Wait(
            Reason.DISRUPTION_BUDGET, f"{message}; Kubernetes evicts no pod that is under two"
        )
    for key in obstacles.budgets:
        return Wait(
            Reason.DISRUPTION_BUDGET,
            f"PodDisruptionBudget {'/'.join(key)} allows {cache.budgets.left(key)} more evictions, "
            "too few to make room",
        )
    if shield and (refusal := backoff.get(shield, cache.now)):
        message = f"the API server refused to evict pod {shield.pod.key}: {refusal.message}"
        return Wait(Reason.EVICTION_REFUSED, message, due=refusal.due)
    if rival := obstacles.rival:
        message = f"pod {rival.pod.key} is released, has no node yet and would take the room first"
        return Wait(Reason.NO_NODE, message)
    if account := obstacles.standoff:
        return Wait(
            Reason.STANDOFF,
            f"it would have to borrow {account.resource} that quota {account.quota} (min "
            f"{format_amount(account.resource, account.min)}) has a right to, so each could evict "
            f"the other for ever; raise its own quota's min of {account.resource}",
        )
    if winner := obstacles.winner:
        return Wait(
            Reason.STANDOFF,
            f"such a pod has got room by eviction and lost it again, and pod {winner.pod.key} got "
            "its room with as good a right, so they could evict each other for ever",
        )
    return None
