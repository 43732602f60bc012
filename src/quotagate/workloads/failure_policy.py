"""Reading a Job's podFailurePolicy as the Job controller does, for a pod that we stop."""

from quotagate.workloads.fields import Tree
from quotagate.workloads.model import FailurePolicy

# After SIGTERM, after SIGKILL, and of a program that takes the signal for an error.
_EXIT_CODES = frozenset((143, 137, 1))
_STOPPED = frozenset((("Ready", "False"), ("ContainersReady", "False")))
_DISRUPTED = _STOPPED | {("DisruptionTarget", "True")}


def read_failure_policy(job_spec: Tree) -> FailurePolicy:
    """The controller tries its FailJob rules even on pods that it no longer counts."""
    if not (rules := job_spec.entries("podFailurePolicy.rules")):
        return FailurePolicy()
    failing = _failing_rule(rules, _DISRUPTED)
    return FailurePolicy(failing, failing is None and _failing_rule(rules, _STOPPED) is not None)


def _failing_rule(rules: list[Tree], conditions: frozenset[tuple[str, str]]) -> int | None:
    """The first rule that matches a pod decides."""
    codes = set(_EXIT_CODES)
    for number, rule in enumerate(rules):
        fails = rule.text("action") == "FailJob"
        for each in rule.entries("onPodConditions"):
            if (each.text("type"), each.text("status", "True")) in conditions:
                return number if fails else None
        matched = _matching(rule.part("onExitCodes"), codes)
        if matched and fails:
            return number
        if not rule.text("onExitCodes.containerName"):
            codes -= matched
    return None


def _matching(requirement: Tree, codes: set[int]) -> set[int]:
    values = requirement.get("values")
    if not isinstance(values, list):
        return set()
    return {code for code in codes if (code in values) == (requirement.text("operator") == "In")}
