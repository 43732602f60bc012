"""A message as it is written into one namespace, where it must name nothing of another."""

import re
from collections.abc import Sequence

from quotagate.engine.model.objects import Pod
from quotagate.engine.model.wording import some_of

_KEY = r"[a-z0-9-]+/[a-z0-9.-]*[a-z0-9]"
# What the API server says of a refusal can name the pod in any way.
_REFUSAL = re.compile(rf"(refused to evict pod ({_KEY})): .*", re.DOTALL)
_NAMED = re.compile(rf"\b(pod|PodDisruptionBudget)s? ({_KEY})(?: and {_KEY})*")
# It does not say whose gang that is.
_PLACEHOLDER = re.compile(r"\S+ \(a pod still to come\)")


def for_namespace(namespace: str, message: str, victims: Sequence[Pod] = ()) -> str:
    def is_own(key: str) -> bool:
        return key.startswith(f"{namespace}/")

    own = [pod.key for pod in victims if is_own(pod.key)]
    if others := len(victims) - len(own):
        rest = "a pod of another namespace" if others == 1 else f"{others} pods of other namespaces"
        told = f"{some_of(own)} and {rest}" if own else rest
        message = message.replace(some_of([pod.key for pod in victims]), told, 1)
    message = _REFUSAL.sub(lambda m: m[0] if is_own(m[2]) else m[1], message)
    message = _NAMED.sub(
        lambda m: m[0] if is_own(m[2]) else f"a {m[1]} of another namespace", message
    )
    return _PLACEHOLDER.sub("a gang's pod that is still to come", message)
