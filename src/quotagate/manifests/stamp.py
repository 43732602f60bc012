"""The annotation `quotagate.io/admission`, which the webhook writes on a pod at its creation.

Version 1 is `1;gated;TICKETS` or `1;fast;TICKETS`, with tickets joined by commas, newest last.
Later versions may add fields at the end. A fourth, `checked`, is on a DaemonSet's or a
system-critical pod that was let in under the same rules as any other.
"""

from typing import NamedTuple

from quotagate.engine.model.objects import CRITICAL_PRIORITY, Pod
from quotagate.manifests import keys
from quotagate.manifests.objects import Json

MAX_TICKETS = 4

_VERSION = "1"
_CHECKED = "checked"
_MAX_LENGTH = 512


class Stamp(NamedTuple):
    fast: bool = False
    tickets: tuple[str, ...] = ()
    checked: bool = False

    def __str__(self) -> str:
        path = "fast" if self.fast else "gated"
        text = f"{_VERSION};{path};{','.join(self.tickets[-MAX_TICKETS:])}"
        return f"{text};{_CHECKED}" if self.checked else text


_BARE = Stamp()


def read_stamp(text: str) -> Stamp:
    """Never fails. Text that is not understood claims nothing: no ticket and no fast path."""
    fields = text[:_MAX_LENGTH].split(";")
    if len(fields) < 3 or fields[0] != _VERSION:
        return _BARE
    tickets = tuple(filter(None, fields[2].split(",")))[-MAX_TICKETS:]
    return Stamp(fields[1] == "fast", tickets, _CHECKED in fields[3:4])


def stamp_for(pod: Pod, *, fast: bool = False, tickets: tuple[str, ...] = ()) -> Stamp:
    return Stamp(fast, tickets, checked=pod.daemon or pod.priority >= CRITICAL_PRIORITY)


def ungating_patch(uid: str) -> Json:
    """Removes only our gate, and fails if the name now belongs to another pod."""
    gates = [{"$patch": "delete", "name": keys.GATE}]
    return {"metadata": {"uid": uid}, "spec": {"schedulingGates": gates}}
