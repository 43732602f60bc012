"""The settings that change the engine's decisions. Durations are in seconds."""

from typing import Literal, NamedTuple

from quotagate.engine.model.amounts import NOTHING, Amounts
from quotagate.engine.model.objects import KUBE_SYSTEM

# In `Policy.pack`: every device that a quota names.
AUTO = "auto"
# What a victim still gets of its grace period at the reclaim deadline.
TIME_TO_STOP = 30
# A window's borrowers are to be gone this long before it opens.
BEFORE_WINDOW = 60


class Policy(NamedTuple):
    # Replaces the nodes' total for the resources that it names.
    capacity: Amounts = NOTHING
    scale_min: bool = True
    guarantee_usage: bool = False
    # False checks `max` alone: nothing is guaranteed and nothing is reclaimed.
    enforce_runtime: bool = True
    lend_leftovers: bool = True
    # Past borrowing lowers a weight, through `Terms`, and counts half after this long.
    usage_half_life: float | None = None
    # False where no nodes are known, as in a trace.
    check_nodes: bool = True

    # False binds pods by their label alone.
    bind_namespaces: bool = True
    unknown_quota: Literal["wait", "default"] = "wait"
    pods_in_parents: bool = False
    # Whether pods of the default quota are gated against its `max`.
    cap_default_quota: bool = False
    # Whether the default and system quotas are closed, even while they are not stored.
    restrict_namespaces: bool = True
    # Besides kube-system. Their pods may name any quota.
    system_namespaces: tuple[str, ...] = ()

    reclaim: Literal["share", "min", "off"] = "share"
    displace: bool = True
    move: bool = True
    reclaim_delay: float = 30
    # The longest that a plan waits in the hope of sparing old work.
    max_patience: float = 8 * 3600
    min_run_time: float = 0
    evictions_per_minute: int = 600
    # Evict down to runtime after this long over it. Leftovers are then not lent: the same
    # pods would be let in and thrown out for ever.
    revoke_after: float | None = None

    # A node that has been unavailable for this long is out, and its idle room is no capacity.
    node_grace: float = 1800
    hold_after: float = 300
    # Room for a gang's pods to come is held no longer, whatever timeout the gang names.
    max_gang_hold: float = 3600
    unschedulable_timeout: float = 300
    terminating_timeout: float = 120
    # The API server gives a create 34 seconds.
    reservation_timeout: float = 40
    # A workload within its min waits at most this long for borrowers to leave.
    reclaim_deadline: float | None = 900
    # Pods that ask for one of these resources are steered to the fullest node that fits.
    pack: tuple[str, ...] = (AUTO,)

    @property
    def lends_leftovers(self) -> bool:
        return self.lend_leftovers and self.revoke_after is None

    def is_system(self, namespace: str) -> bool:
        return namespace == KUBE_SYSTEM or namespace in self.system_namespaces
