"""The pieces of a message. They become a sentence only once it is known who reads it.

Whatever names something of a namespace must be a `Private` or a `PodList`, never a plain string.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypeAlias

from quotagate.engine.model.objects import Pod

_LAST_INSTANT = 253402300799
_FOREIGN_POD = "a pod of another namespace"


class Private(NamedTuple):
    """Words for an admin and for the tenant of one namespace, and what the others are told."""

    namespace: str
    words: str
    otherwise: str


class PodList(NamedTuple):
    """A tenant reads the names of its own, and a count of the others."""

    pods: tuple[Pod, ...]


Text: TypeAlias = "str | Private | PodList | tuple[Text, ...]"


def render(text: Text, tenant: str | None = None) -> str:
    """For the tenant of that namespace, or with None for an admin."""
    if isinstance(text, str):
        return text
    if isinstance(text, Private):
        return text.words if tenant in (None, text.namespace) else text.otherwise
    if isinstance(text, PodList):
        return _listed(text.pods, tenant)
    return "".join([render(part, tenant) for part in text])


def sentences(parts: Iterable[Text], tenant: str | None) -> str:
    """One for each part that is not empty."""
    said = filter(None, (render(part, tenant) for part in parts))
    return " ".join(f"{each[0].upper()}{each[1:].removesuffix('.')}." for each in said)


def _listed(pods: Sequence[Pod], tenant: str | None) -> str:
    own = [pod.key for pod in pods if tenant in (None, pod.namespace)]
    if not (others := len(pods) - len(own)):
        return some_of(own)
    rest = _FOREIGN_POD if others == 1 else f"{others} pods of other namespaces"
    return f"{some_of(own)} and {rest}" if own else rest


def clauses(parts: Iterable[Text]) -> Text:
    """Those that are not empty, with semicolons between them."""
    return tuple(piece for part in parts if part for piece in ("; ", part))[1:]


def named_pod(pod: Pod, then: str = "") -> Private:
    """`then` is as private as the name."""
    return Private(pod.namespace, f"pod {pod.key}{then}", _FOREIGN_POD)


def named_placeholder(placeholder: Pod) -> Text:
    """One with no namespace stands for an amount that a quota keeps."""
    if not placeholder.namespace:
        return placeholder.name
    return Private(placeholder.namespace, placeholder.name, "a gang's pod that is still to come")


def named(kind: str, *keys: str) -> Private:
    """Objects of one kind and one namespace, each as `namespace/name`."""
    words = f"{kind}{'s' if len(keys) > 1 else ''} {' and '.join(keys)}"
    return Private(keys[0].partition("/")[0], words, f"a {kind} of another namespace")


def instant(time: float) -> str:
    return datetime.fromtimestamp(min(time, _LAST_INSTANT), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def some_of(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def nodes_are_out(count: int) -> str:
    return "1 node is out" if count == 1 else f"{count} nodes are out"
