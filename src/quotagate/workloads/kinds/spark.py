"""The pods of a SparkApplication, sized as Spark sizes them."""

import re

from quotagate.api.objects import Json
from quotagate.common.errors import InputError, quoted
from quotagate.workloads import keys
from quotagate.workloads.fields import MAX_PODS, Tree
from quotagate.workloads.model import PodSet, Shape

_MEBIBYTES = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}
_LEAST_OVERHEAD = 384


class _Settings:
    """The operator passes its fields to Spark after `sparkConf`, so a field wins."""

    def __init__(self, spec: Tree) -> None:
        self.spec = spec
        self._conf = spec.part("sparkConf").value

    def find(self, field: str | None, *names: str) -> tuple[str, str] | None:
        """The place and the text of the first that is set."""
        if field and (value := self.spec.get(field)) is not None:
            return f"spec.{field}", str(value)
        name = next((name for name in names if name in self._conf), None)
        return (f"spec.sparkConf[{name}]", str(self._conf[name]).strip()) if name else None

    def text(self, field: str | None, *names: str) -> str:
        found = self.find(field, *names)
        return found[1] if found else ""

    def flag(self, field: str | None, name: str) -> bool:
        return self.text(field, name).lower() == "true"

    def count(self, field: str, name: str, default: int) -> int:
        form = f"a whole number from 0 to {MAX_PODS}"
        match = _parse(self.find(field, name), rf"[0-9]{{1,5}}|{MAX_PODS}", form)
        return int(match[0]) if match else default

    def mebibytes(self, field: str | None, name: str, unit: str = "m") -> int:
        size = r"([0-9]{1,15})(?:([kmgt])i?b?|(b)|)"
        match = _parse(self.find(field, name), size, "a size, such as 512m or 4g")
        return int(int(match[1]) * _MEBIBYTES[match[2] or match[3] or unit]) if match else 0

    def under(self, prefix: str) -> Json:
        return {k.removeprefix(prefix): v for k, v in self._conf.items() if k.startswith(prefix)}


def _parse(found: tuple[str, str] | None, pattern: str, form: str) -> re.Match[str] | None:
    if found is None:
        return None
    if not (match := re.fullmatch(pattern, found[1].lower())):
        raise InputError(f"{found[0]}: {quoted(found[1])} is not {form}")
    return match


def spark_application(owner: Tree) -> Shape:
    settings = _Settings(owner.part("spec"))

    def dynamic(name: str) -> int:
        return settings.count(f"dynamicAllocation.{name}", f"spark.dynamicAllocation.{name}", 0)

    # The operator passes the field on only if it is true.
    is_dynamic = settings.spec.flag("dynamicAllocation.enabled")
    is_dynamic = is_dynamic or settings.flag(None, "spark.dynamicAllocation.enabled")
    instances = settings.count("executor.instances", "spark.executor.instances", 1 - is_dynamic)
    # Spark replaces a lost executor, so it needs all of them only to start.
    least, start = min(instances, 1), instances
    if is_dynamic:
        least = start = dynamic("minExecutors")
        instances = max(least, dynamic("initialExecutors"), instances)
    if settings.spec.flag("driverPodDisruptionBudget"):
        # That budget holds the driver until the reclaim deadline. It must not hold executors too.
        least = 0
    driver = PodSet(
        "driver",
        1,
        _template(settings, "driver"),
        {keys.SPARK_ROLE: "driver"},
        leader={},
        vital=None if settings.spec.text("restartPolicy.type") == "Always" else {},
    )
    executors = PodSet(
        "executor",
        instances,
        _template(settings, "executor"),
        {keys.SPARK_ROLE: "executor"},
        minimum=least,
        start=start,
        staged=True,
    )
    return Shape([driver, executors])


def _template(settings: _Settings, role: str) -> Tree:
    """Spark begins with the role's own pod template, and the operator's webhook adds to that."""
    part = settings.spec.part(role)
    base, prefix = part.part("template"), f"spark.kubernetes.{role}."
    containers = base.entries("spec.containers")
    name = f"spark-kubernetes-{role}"
    main = next((each for each in containers if each.text("name") == name), None)
    main = main or next(iter(containers), Tree({}))
    requests = main.part("resources.limits").value | main.part("resources.requests").value
    requests |= _requests(settings, role)
    others = [each for each in (*containers, *part.entries("sidecars")) if each is not main]
    pod = base.part("spec").value | {
        "containers": [
            {"name": role, "resources": {"requests": requests}},
            *(each.value for each in others),
        ],
        "nodeSelector": base.part("spec.nodeSelector").value
        | settings.under("spark.kubernetes.node.selector.")
        | settings.spec.part("nodeSelector").value
        | settings.under(f"{prefix}node.selector.")
        | part.part("nodeSelector").value,
    }
    for field in ("initContainers", "tolerations"):
        pod[field] = [each.value for each in (*base.entries(f"spec.{field}"), *part.entries(field))]
    for field in ("affinity", "priorityClassName"):
        if value := part.get(field):
            pod[field] = value
    metadata = {
        f"{field}s": base.part(f"metadata.{field}s").value
        | settings.under(f"{prefix}{field}.")
        | part.part(f"{field}s").value
        for field in ("label", "annotation")
    }
    return Tree({"metadata": metadata, "spec": pod}, f"spec.{role}: ")


def _requests(settings: _Settings, role: str) -> Json:
    cores = settings.text(f"{role}.coreRequest", f"spark.kubernetes.{role}.request.cores")
    requests: Json = {
        "cpu": cores or settings.count(f"{role}.cores", f"spark.{role}.cores", 1),
        "memory": f"{_memory(settings, role)}Mi",
    }
    if vendor := settings.text(None, f"spark.{role}.resource.gpu.vendor"):
        requests[f"{vendor}/gpu"] = settings.text(None, f"spark.{role}.resource.gpu.amount") or 0
    if gpu := settings.spec.text(f"{role}.gpu.name"):
        requests[gpu] = settings.spec.count(f"{role}.gpu.quantity", 0)
    return requests


def _memory(settings: _Settings, role: str) -> int:
    heap = settings.mebibytes(f"{role}.memory", f"spark.{role}.memory") or 1024
    overhead = settings.mebibytes(f"{role}.memoryOverhead", f"spark.{role}.memoryOverhead")
    memory = heap + (overhead or max(int(heap * _overhead_factor(settings, role)), _LEAST_OVERHEAD))
    if role == "executor" and settings.spec.text("type") == "Python":
        memory += settings.mebibytes(None, "spark.executor.pyspark.memory")
    if role == "executor" and settings.flag(None, "spark.memory.offHeap.enabled"):
        memory += settings.mebibytes(None, "spark.memory.offHeap.size", unit="b")
    return memory


def _overhead_factor(settings: _Settings, role: str) -> float:
    found = settings.find(None, f"spark.{role}.memoryOverheadFactor") or settings.find(
        "memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor"
    )
    if match := _parse(found, r"[0-9]{1,3}(\.[0-9]{0,9})?|\.[0-9]{1,9}", "a number, such as 0.1"):
        return float(match[0])
    return 0.4 if settings.spec.text("type") in ("Python", "R") else 0.1
