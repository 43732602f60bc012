"""The PodDisruptionBudgets that keep a pod from the room that it could otherwise take back."""

from collections.abc import Sequence
from typing import NamedTuple

from quotagate.engine.model.objects import DisruptionBudget, Pod
from quotagate.engine.model.selectors import selects
from quotagate.engine.model.wording import some_of
from quotagate.explain.answer import Remedy
from quotagate.explain.change import Change, Trials, kubectl
from quotagate.state.cluster import ClusterState


class Obstacle(NamedTuple):
    words: str
    remedy: Remedy


def budget_obstacle(state: ClusterState, attempt: Trials) -> Obstacle | None:
    """For a pod that does not start."""
    budgets = list(state.budgets.by_key.values())
    if not budgets or (unhindered := attempt(_deleting(budgets))) is None:
        return None
    keys = set(unhindered.evicts)
    victims = [pod for pod in state.pods.by_uid.values() if pod.key in keys]
    covering = [budget for budget in budgets if _covered(budget, victims)]
    spent = [budget for budget in covering if budget.allowed < len(_covered(budget, victims))]
    # Kubernetes also refuses to evict a pod that is under two, whatever they allow.
    for named in filter(None, (spent, covering)):
        if remedy := attempt(_deleting(named)):
            protected = sorted({pod.key for each in named for pod in _covered(each, victims)})
            words = f"its room is held by {some_of(protected)}, under {_title(named)}"
            return Obstacle(words, remedy)
    return None


def _deleting(budgets: Sequence[DisruptionBudget]) -> Change:
    commands = (kubectl(b.namespace, "delete", "poddisruptionbudget", b.name) for b in budgets)
    return Change(
        words=(f"loosen or delete {_title(budgets)}",),
        other_commands=tuple(commands),
        budgets=[f"{each.namespace}/{each.name}" for each in budgets],
    )


def _title(budgets: Sequence[DisruptionBudget]) -> str:
    names = some_of([f"{each.namespace}/{each.name}" for each in budgets])
    return f"the PodDisruptionBudget{'s' * (len(budgets) > 1)} {names}"


def _covered(budget: DisruptionBudget, pods: Sequence[Pod]) -> list[Pod]:
    near = (pod for pod in pods if pod.namespace == budget.namespace)
    return [pod for pod in near if selects(budget.selector, pod.labels)]
