"""The public interface for plug-ins.

A plug-in is a subclass of `Plugin`, registered in the entry point group `quotagate.plugins` and
turned on with `--plugins NAME`. Its methods run for every event of every pod or node, so they must
be quick, do no I/O, and give the same answer for the same arguments.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

__all__ = ["ENTRY_POINT_GROUP", "Amounts", "NodeInfo", "Plugin", "PodInfo", "Standing"]

ENTRY_POINT_GROUP = "quotagate.plugins"

# Whole numbers, none negative: millicores for cpu, base units for every other resource.
Amounts = Mapping[str, int]


class PodInfo(NamedTuple):
    """What a plug-in sees of a pod. It has no name or UID here: at creation it may have neither."""

    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    # The effective requests, `overhead` included.
    requests: Amounts
    overhead: Amounts
    runtime_class: str | None = None
    priority_class: str | None = None
    terminating: bool = False


class NodeInfo(NamedTuple):
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    allocatable: Amounts


class Standing(NamedTuple):
    """A pod's rank within its quota."""

    priority: int
    may_displace: bool


class Plugin:
    """Override any of the methods. Arguments are read-only: return a new mapping for a change."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        """`options` is this plug-in's entry in the `plugin-options` setting."""
        self.options = options or {}

    def charge(self, pod: PodInfo, charge: Amounts) -> Amounts:
        """What the pod's quota pays, given the charge so far."""
        return charge

    def capacity(self, node: NodeInfo, capacity: Amounts) -> Amounts:
        """What the node adds to the quotas' capacity, given the capacity so far."""
        return capacity

    def standing(self, pod: PodInfo, standing: Standing) -> Standing:
        return standing

    def check(self, pod: PodInfo, charge: Amounts) -> str | None:
        """A reason to keep the pod waiting, or None. It is asked again when the pod changes."""
        return None
