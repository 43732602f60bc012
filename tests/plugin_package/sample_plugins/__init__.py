"""A package of plug-ins that knows only quotagate's public interface."""

from quotagate.plugins import Amounts, NodeInfo, Plugin, PodInfo


class SandboxMemory(Plugin):
    """Adds the bytes that a pod's annotation asks for, or else the option `bytes`."""

    def charge(self, pod: PodInfo, charge: Amounts) -> Amounts:
        extra = int(pod.annotations.get("example.com/sandbox-bytes", self.options["bytes"]))
        return {**charge, "memory": charge.get("memory", 0) + extra}


class CostCentre(Plugin):
    def check(self, pod: PodInfo, charge: Amounts) -> str | None:
        return None if "cost-centre" in pod.labels else "add the label cost-centre"


class SpareCore(Plugin):
    def capacity(self, node: NodeInfo, capacity: Amounts) -> Amounts:
        return {**capacity, "cpu": capacity["cpu"] - 1000}
