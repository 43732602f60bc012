"""What Deployments, ReplicaSets and DaemonSets mean for their pods."""

from collections.abc import Callable
from typing import NamedTuple

from quotagate.common.interning import shared_text
from quotagate.engine.model.objects import Pod
from quotagate.kube.resources import REPLICA_SETS
from quotagate.workloads.membership import can_wait
from quotagate.workloads.targets import Target, targets_of


class Orders(NamedTuple):
    """What an owner's annotations say to its pods. Only the limit is for running ones too."""

    queue_priority: int | None = None
    is_stopped: bool = False
    max_run_time: float | None = None


NO_ORDERS = Orders()


class PlainOwners:
    """Few of them have orders, and of their running pods only the UIDs are kept."""

    def __init__(self, find_pod: Callable[[str], Pod | None]) -> None:
        self._find_pod = find_pod
        self._orders: dict[Target, Orders] = {}
        # The waiting pods as they were read, by UID, and by their owners.
        self._waiting: dict[str, Pod] = {}
        self._under: dict[Target, dict[str, Pod]] = {}
        # Those that have been let through, by the `namespace/name` of their highest owner.
        self._running: dict[str, str] = {}
        # A small dict takes a third of what a set does.
        self._running_under: dict[str, dict[str, None]] = {}

    def set_orders(self, target: Target, orders: Orders) -> list[Pod]:
        """Returns the pods for which that is news, without what the old orders gave them."""
        before = self._orders.pop(target, NO_ORDERS)
        if orders != NO_ORDERS:
            self._orders[target] = orders
        pods = list(self._under.get(target, {}).values()) if orders != before else []
        if orders.max_run_time != before.max_run_time:
            # A pod with a limit of its own is a member, and is joined again from how it was read.
            pods += (pod._replace(max_run_time=None) for pod in self._running_pods_of(target))
        return pods

    def orders_for(self, pod: Pod) -> tuple[Target, Orders] | None:
        if not self._orders:
            return None
        found = (each for each in targets_of(pod, ()) if each in self._orders)
        return next(((each, self._orders[each]) for each in found), None)

    def set_pod(self, pod: Pod) -> None:
        if pod.uid in self._running and not can_wait(pod):
            return
        self.remove_pod(pod.uid)
        if pod.owner and can_wait(pod):
            for target in targets_of(pod, ()):
                self._waiting[pod.uid] = self._under.setdefault(target, {})[pod.uid] = pod
        elif name := pod.owner and (pod.deployment or _highest_name(pod)):
            self._running[pod.uid] = key = shared_text(f"{pod.namespace}/{name}")
            self._running_under.setdefault(key, {})[pod.uid] = None

    def remove_pod(self, uid: str) -> None:
        if key := self._running.pop(uid, None):
            del self._running_under[key][uid]
            if not self._running_under[key]:
                del self._running_under[key]
        if pod := self._waiting.pop(uid, None):
            for target in targets_of(pod, ()):
                del self._under[target][uid]
                if not self._under[target]:
                    del self._under[target]

    def _running_pods_of(self, target: Target) -> list[Pod]:
        names = [target.name]
        if target.resource == REPLICA_SETS:
            # Its pods may be under the Deployment that it is named after.
            names.append(target.name.rpartition("-")[0])
        under = (self._running_under.get(f"{target.namespace}/{name}", ()) for name in names)
        pods = (self._find_pod(uid) for uids in under for uid in uids)
        return [pod for pod in pods if pod and target in targets_of(pod, ())]


def _highest_name(pod: Pod) -> str | None:
    return next((target.name for target in targets_of(pod, ())), None)
