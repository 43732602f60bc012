"""What ruled out victims that would otherwise have done."""

from collections.abc import Hashable

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.disruption import BudgetKey
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.amounts import format_amount
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.wording import named, named_pod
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
        # There is a plan, and it would be of no use.
        self.is_needless = False

    @property
    def subjects(self) -> list[Hashable]:
        """A change to one of these is worth a new search at once."""
        shield = self.shield
        return [*self.budgets, *(shield if isinstance(shield, tuple) else filter(None, [shield]))]


def describe(obstacles: Obstacles, cache: Cache, backoff: BackoffTable) -> Wait | None:
    """A rival comes first: it spoils a whole plan, and the others may bar only part of one."""
    if rival := obstacles.rival:
        rest = " is released, has no node yet and would take the room first"
        return Wait(Reason.NO_NODE, (named_pod(rival.pod), rest), rival=rival.pod)
    shield = obstacles.shield
    if isinstance(shield, tuple):
        keys = tuple("/".join(key) for key in shield)
        budgets = named("PodDisruptionBudget", *keys)
        text = (
            "a pod in its way is under ",
            budgets,
            "; Kubernetes evicts no pod that is under two",
        )
        return Wait(Reason.DISRUPTION_BUDGET, text, budgets=keys)
    for key in obstacles.budgets:
        name = "/".join(key)
        rest = f" allows {cache.budgets.left(key)} more evictions, too few to make room"
        budget = named("PodDisruptionBudget", name)
        return Wait(Reason.DISRUPTION_BUDGET, (budget, rest), budgets=(name,))
    if shield and (refusal := backoff.get(shield, cache.now)):
        # What the API server says can name the pod in any way.
        refused = (
            "the API server refused to evict ",
            named_pod(shield.pod, f": {refusal.message}"),
        )
        return Wait(Reason.EVICTION_REFUSED, refused, due=refusal.due)
    if account := obstacles.standoff:
        return Wait(
            Reason.STANDOFF,
            f"it would have to borrow {account.resource} that quota {account.quota} (min "
            f"{format_amount(account.resource, account.min)}) has a right to, so each could evict "
            f"the other for ever; raise its own quota's min of {account.resource}",
        )
    if winner := obstacles.winner:
        lost = "such a pod has got room by eviction and lost it again, and "
        rest = " got its room with as good a right, so they could evict each other for ever"
        return Wait(Reason.STANDOFF, (lost, named_pod(winner.pod), rest))
    return None
