"""What ruled out victims that would otherwise have done."""

from collections.abc import Hashable

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.disruption import BudgetKey
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.wording import named, named_pod
from quotagate.engine.queue.backoff import BackoffTable


class Obstacles:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.budgets: dict[BudgetKey, None] = {}
        self.shield: tuple[BudgetKey, ...] | PodRecord | None = None
        # A search meets budgets on its way to sets that would not have done either.
        self.budgets_matter = False
        self.standoff: Account | None = None
        self.winner: PodRecord | None = None
        # A released pod that would take the room, and cannot be stopped.
        self.rival: PodRecord | None = None
        # There is a plan, and it would be of no use.
        self.is_needless = False
        # Some pods in its way could be moved, if not now.
        self.met_movable_pods = False

    @property
    def subjects(self) -> list[Hashable]:
        """A change to one of these is worth a new search at once."""
        shield = self.shield
        return [*self.budgets, *(shield if isinstance(shield, tuple) else filter(None, [shield]))]


def describe(obstacles: Obstacles, cache: Cache, backoff: BackoffTable) -> Wait | None:
    """Its text is a cause, to follow what the workload waits for.

    A rival comes first: it spoils a whole plan, and the others may bar only part of one.
    """
    if rival := obstacles.rival:
        rest = " is released, has no node yet and would take the room first"
        return Wait(Reason.NO_NODE, (named_pod(rival.pod), rest), rival=rival.pod)
    if obstacles.budgets_matter and (wait := _shielded(obstacles, cache, backoff)):
        return wait
    if account := obstacles.standoff:
        resource = account.resource
        return Wait(
            Reason.STANDOFF,
            f"it would borrow {resource} that quota {account.quota} has a right to, so each could "
            "evict the other for ever",
            advice=f"ask for less {resource}, or ask an admin for a higher min of it",
        )
    if winner := obstacles.winner:
        rest = " has as good a right to the room, so each could evict the other for ever"
        return Wait(Reason.STANDOFF, (named_pod(winner.pod), rest))
    return None


def _shielded(obstacles: Obstacles, cache: Cache, backoff: BackoffTable) -> Wait | None:
    shield = obstacles.shield
    if isinstance(shield, tuple):
        keys = tuple("/".join(key) for key in shield)
        budgets = named("PodDisruptionBudget", *keys)
        text = ("a pod in its way is under ", budgets)
        advice = "Kubernetes evicts no pod that is under two, so ask its owner to remove one"
        return Wait(Reason.DISRUPTION_BUDGET, text, budgets=keys, advice=advice)
    for key in obstacles.budgets:
        name = "/".join(key)
        spent = (named("PodDisruptionBudget", name), " allows too few evictions to make room")
        advice = "it starts when the budget allows more, or when other pods end"
        return Wait(Reason.DISRUPTION_BUDGET, spent, budgets=(name,), advice=advice)
    if shield and (refusal := backoff.get(shield, cache.now)):
        # What the API server says can name the pod in any way.
        refused = (
            "the API server refused to evict ",
            named_pod(shield.pod, f": {refusal.clause}"),
        )
        return Wait(Reason.EVICTION_REFUSED, refused, due=refusal.due, advice="that is tried again")
    return None
