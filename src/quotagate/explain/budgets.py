"""The PodDisruptionBudgets that keep a pod from the room that it could otherwise take back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from quotagate.engine.model.objects import DisruptionBudget, Pod
from quotagate.engine.model.selectors import selects
from quotagate.engine.model.wording import some_of
from quotagate.explain.answer import Remedy
from quotagate.explain.change import kubectl
from quotagate.planning.playthrough import Outcome
from quotagate.planning.scene import Scene
from quotagate.simulation.difference import beyond


class Obstacle(NamedTuple):
    words: str
    remedy: Remedy


def budget_obstacle(
    scene: Scene, pod: Pod, baseline: Outcome, is_ours: Callable[[Pod], bool]
) -> Obstacle | None:
    """For a pod that does not start. `is_ours` tells the pods that start with it."""
    budgets = scene.snapshot.budgets
    unhindered = _start_without(budgets, scene, pod) if budgets else None
    if unhindered is None:
        return None
    victims = [each.pod for each in unhindered.go if each.for_pod and is_ours(each.for_pod)]
    covering = [budget for budget in budgets if _covered(budget, victims)]
    spent = [budget for budget in covering if budget.allowed < len(_covered(budget, victims))]
    # Kubernetes also refuses to evict a pod that is under two, whatever they allow.
    for named in filter(None, (spent, covering)):
        if outcome := _start_without(named, scene, pod):
            return _obstacle(named, victims, beyond(outcome, baseline))
    return None


def _start_without(budgets: Collection[DisruptionBudget], scene: Scene, pod: Pod) -> Outcome | None:
    gone = {(each.namespace, each.name) for each in budgets}
    rest = [each for each in scene.snapshot.budgets if (each.namespace, each.name) not in gone]
    outcome = replace(scene, snapshot=replace(scene.snapshot, budgets=rest)).outcome()
    return outcome if any(each.pod.uid == pod.uid for each in outcome.start) else None


def _covered(budget: DisruptionBudget, pods: Sequence[Pod]) -> list[Pod]:
    near = (pod for pod in pods if pod.namespace == budget.namespace)
    return [pod for pod in near if selects(budget.selector, pod.labels)]


def _obstacle(
    budgets: Sequence[DisruptionBudget], victims: Sequence[Pod], effect: Outcome
) -> Obstacle:
    names = some_of([f"{each.namespace}/{each.name}" for each in budgets])
    kind = "PodDisruptionBudget" if len(budgets) == 1 else "PodDisruptionBudgets"
    protected = sorted({pod.key for each in budgets for pod in _covered(each, victims)})
    commands = [kubectl(b.namespace, "delete", "poddisruptionbudget", b.name) for b in budgets]
    evicts = sorted(each.pod.key for each in effect.go)
    return Obstacle(
        f"its room is held by {some_of(protected)}, under the {kind} {names}",
        Remedy(f"loosen or delete the {kind} {names}", commands, evicts),
    )
