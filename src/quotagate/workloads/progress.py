"""What an owner's status says, in the words of each project."""

from quotagate.workloads.fields import Tree

_STATES = (
    "status.state",
    "status.jobDeploymentStatus",
    "status.jobStatus",
    "status.applicationState.state",
)
_ENDS = frozenset(("complete", "completed", "succeeded", "successful", "failed"))
# A Job says these as soon as its end is certain.
_CERTAIN_ENDS = frozenset(("failuretarget", "successcriteriamet"))


def says_suspended(owner: Tree) -> bool:
    return "suspended" in _words(owner)


def says_ended(owner: Tree) -> bool:
    # A RayJob's jobStatus is of one attempt, and a RayCluster's state can leave "failed".
    if state := owner.get("status.jobDeploymentStatus"):
        return str(state).lower() in _ENDS
    return not _words(owner, _STATES[1:]).isdisjoint(_ENDS | _CERTAIN_ENDS)


def _words(owner: Tree, states: tuple[str, ...] = _STATES) -> set[str]:
    conditions = owner.entries("status.conditions")
    words = [each.get("type") for each in conditions if each.get("status") == "True"]
    return {str(word).lower() for word in (*words, *map(owner.get, states))}
