"""What is to be explained, and which pods that means."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.engine.model.objects import FINISHED, Pod, Stage
from quotagate.files.names import namespace_refusal
from quotagate.kube.resources import DEPLOYMENTS, POD_GROUPS, Resource
from quotagate.workloads.kinds.table import Kinds
from quotagate.workloads.names import WorkloadName, all_names

# `history` only parses a subject, and the state is slow to import.
if TYPE_CHECKING:
    from quotagate.state.cluster import ClusterState

_SPELLINGS = {
    "Pod": ("pod", "pods", "po"),
    "Deployment": ("deployment", "deployments", "deploy"),
    "Gang": ("gang", "gangs", "podgroup", "podgroups", "pg"),
    "Quota": ("quota", "quotas", "elasticquota", "elasticquotas", "eq"),
}
_OWN_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings}
_RESOURCES = {"Deployment": DEPLOYMENTS, "Gang": POD_GROUPS}
_SHORT_NAMES = {
    "sts": "statefulset",
    "lws": "leaderworkerset",
    "sparkapp": "sparkapplication",
    "vcjob": "jobs.batch.volcano.sh",
    "wf": "workflow",
}
_NAME = re.compile(r"\w[\w.-]{0,252}")
# What a controller adds to its own name to name a pod.
_SUFFIXES = {"Pod": "", "Job": r"(-[0-9]+)?-\w{5}", "Deployment": r"-\w{5,10}-\w{5}"}
_STATES = {
    Stage.GATED: "Waiting",
    Stage.UNMANAGED: "Unmanaged",
    Stage.RELEASED: "Released",
    Stage.UNSCHEDULABLE: "Unschedulable",
    Stage.BOUND: "Starting",
    Stage.RUNNING: "Running",
    Stage.SUCCEEDED: "Succeeded",
    Stage.FAILED: "Failed",
}


class Subject(NamedTuple):
    # As in a WorkloadName, or Quota.
    kind: str
    name: str
    namespace: str | None = None
    # Where its own object is, for a workload that has one.
    resource: Resource | None = None
    # The kinds that are known, where the namespace may have been meant as a kind.
    doubt: Sequence[str] = ()

    @classmethod
    def parse(cls, words: Sequence[str], kinds: Kinds) -> "Subject":
        """NAME, KIND NAME or KIND/NAME as kubectl has them, or NAMESPACE/NAME as we print pods."""
        parts = "/".join(words).split("/")
        kind, resource = _kind_named(parts[0], kinds) if len(parts) > 1 else (None, None)
        is_doubtful = kind is None and len(parts) > 1
        if is_doubtful and (len(words) > 1 or (parts[0] and namespace_refusal(parts[0]))):
            raise InputError(_unknown_kind(parts[0], kind_words(kinds)))
        names = parts[1:] if kind else parts
        if len(words) > 2 or len(names) > 2 or not all(names):
            raise InputError(f"{quoted(' '.join(words))} is not POD, KIND/NAME or KIND NAME")
        if not all(map(_NAME.fullmatch, names)):
            raise InputError(f"{quoted(words[-1])} cannot be the name of a Kubernetes object")
        namespace = names[0] if len(names) == 2 else None
        doubt = kind_words(kinds) if is_doubtful else ()
        return cls(kind or "Pod", names[-1], namespace, resource, doubt)

    @staticmethod
    def is_kind(word: str, kinds: Kinds) -> bool:
        return _kind_named(word, kinds)[0] is not None

    def or_unknown_kind(self, problem: str) -> InputError:
        """NAMESPACE/POD cannot be told from KIND/NAME of a kind that we do not know."""
        if not self.doubt:
            return InputError(problem)
        kind = _unknown_kind(self.namespace or "", self.doubt)
        return InputError(f"{kind} (read as NAMESPACE/POD: {problem})")

    @property
    def workload(self) -> WorkloadName:
        return WorkloadName(self.namespace or "", self.kind, self.name)

    def owns(self, pod: Pod, state: "ClusterState") -> bool:
        """Not for a quota, whose pods only an engine can tell."""
        if pod.namespace != self.namespace:
            return False
        if self.kind == "Pod":
            return pod.name == self.name
        return self.workload in all_names(pod, state.workloads.owners_of(pod.uid))

    def may_have_owned(self, pod_name: str) -> bool:
        """All that is left of a pod that is gone is its name."""
        return bool(re.fullmatch(re.escape(self.name) + _SUFFIXES.get(self.kind, "-.*"), pod_name))

    def not_found(self, state: "ClusterState") -> InputError:
        pods = state.pods.by_uid.values()
        homes = {p.namespace for p in pods if self._replace(namespace=p.namespace).owns(p, state)}
        nearby = {
            each.name
            for pod in pods
            if pod.namespace == self.namespace
            for each in all_names(pod, state.workloads.owners_of(pod.uid))
            if each.kind == self.kind
        }
        what = "no pod" if self.kind == "Pod" else f"no pod of a {self.kind.lower()}"
        hint = f"; try -n {min(homes)}" if homes else did_you_mean(self.name, nearby)
        problem = f"namespace {self.namespace} has {what} named {quoted(self.name)}{hint}"
        has_pods = any(pod.namespace == self.namespace for pod in pods)
        return InputError(problem) if has_pods else self.or_unknown_kind(problem)


def _unknown_kind(word: str, known: Sequence[str]) -> str:
    return (
        f"quotagate does not know the kind {quoted(word)}, so explain one of its pods; "
        f"it knows {', '.join(known)}{did_you_mean(word, known)}"
    )


def kind_words(kinds: Kinds) -> list[str]:
    names = (*_SPELLINGS, *(each.resource.kind for each in kinds))
    return list(dict.fromkeys(name.lower() for name in names))


def _kind_named(word: str, kinds: Kinds) -> tuple[str | None, Resource | None]:
    # `kubectl get -o name` prints job.batch/NAME.
    if kind := _OWN_KINDS.get(word.lower().partition(".")[0]):
        return kind, _RESOURCES.get(kind)
    found = kinds.named(_SHORT_NAMES.get(word.lower(), word))
    return (found[-1].resource.kind, found[-1].resource) if found else (None, None)


def state_of(pod: Pod) -> str:
    is_stopping = pod.grace_ends is not None and pod.stage not in FINISHED
    return "Terminating" if is_stopping else _STATES[pod.stage]
