"""A pod's effective requests, as the scheduler counts them."""

from types import MappingProxyType
from typing import Any, NamedTuple

from quotagate.api.objects import Container, Fields, Json, PodObject, decode
from quotagate.common.errors import within
from quotagate.common.interning import shared
from quotagate.common.quantities import Nanos, parse_non_negative, to_whole_amounts
from quotagate.engine.model.amounts import add_to, is_device, larger
from quotagate.plugins import Amounts

# Before a DeviceClass's name, it makes a resource that a container can ask for.
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"

# A container's `resources`, then its status's `allocatedResources` and `resources`.
_Need = tuple[bytes, bytes, bytes]


class Requests(NamedTuple):
    total: Amounts
    # The part of `total` that is overhead.
    overhead: Amounts
    names_class: bool = False
    # Where several of them ask for devices: those containers' own.
    by_container: tuple[Amounts, ...] = ()


class _Resources(Fields):
    requests: Any = None
    limits: Any = None


def effective_requests(pod: PodObject) -> Requests:
    spec, status = pod.spec, pod.status
    granted = {
        each.name: (bytes(each.allocated_resources), bytes(each.resources))
        for each in status.container_statuses + status.init_container_statuses
    }
    resize = pod.condition("PodResizePending") if granted or status.resources else None
    infeasible = resize is not None and resize.reason == "Infeasible"

    def need(container: Container) -> _Need:
        allocated, actual = granted.get(container.name, (b"", b""))
        # The node will never grant an infeasible resize, so what it has granted is what counts.
        return b"" if infeasible and actual else bytes(container.resources), allocated, actual

    pod_level = (bytes(spec.resources), b"", b"")
    if spec.resources and (status.resources or status.allocated_resources):
        asked = b"" if infeasible else bytes(spec.resources)
        pod_level = asked, bytes(status.allocated_resources), bytes(status.resources)
    return _add_up(
        tuple(map(need, spec.containers)),
        tuple([(need(each), each.restart_policy == "Always") for each in spec.init_containers]),
        pod_level,
        bytes(spec.overhead),
    )


@shared
def _add_up(
    containers: tuple[_Need, ...],
    init_containers: tuple[tuple[_Need, bool], ...],
    pod_level: _Need,
    overhead: bytes,
) -> Requests:
    running: dict[str, int] = {}
    peak: Nanos = {}
    each: list[Amounts] = []
    for index, (need, is_sidecar) in enumerate(init_containers):
        with within(f"spec.initContainers[{index}].resources"):
            asked = _container(*need)
        each.append(to_whole_amounts(asked))
        if is_sidecar:
            add_to(running, asked)
        else:
            add_to(asked, running)
            peak = larger(peak, asked)
    for index, need in enumerate(containers):
        with within(f"spec.containers[{index}].resources"):
            add_to(running, asked := _container(*need))
        each.append(to_whole_amounts(asked))
    nanos = larger(running, peak)
    with within("spec.resources"):
        requests, limits = _requests_and_limits(pod_level[0])
    with within("spec.overhead"):
        added = parse_non_negative(decode(overhead, Json))
    with within("status.resources"):
        # The kubelet reports these with the overhead.
        granted = _container(b"", *pod_level[1:])
        granted = {name: max(amount - added.get(name, 0), 0) for name, amount in granted.items()}
    # Newer API servers fill in these defaults only after the webhooks have run.
    pages = {name: limit for name, limit in limits.items() if name.startswith("hugepages-")}
    for resource, amount in larger(limits | nanos | pages | requests, granted).items():
        if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
            nanos[resource] = amount
    bare = to_whole_amounts(nanos)
    add_to(nanos, added)
    total = to_whole_amounts(nanos)
    extra = {
        name: total[name] - bare.get(name, 0) for name in total if total[name] != bare.get(name)
    }
    names_class = any(name.startswith(CLASS_PREFIX) for name in total)
    with_devices = tuple(amounts for amounts in each if any(map(is_device, amounts)))
    by_container = with_devices if len(with_devices) > 1 else ()
    return Requests(MappingProxyType(total), MappingProxyType(extra), names_class, by_container)


def _container(asked: bytes, allocated: bytes, actual: bytes) -> dict[str, int]:
    requests, limits = _requests_and_limits(asked)
    # The API server makes a limit with no request the request.
    nanos = limits | requests
    if allocated or actual:
        nanos = larger(nanos, parse_non_negative(decode(allocated, Json)))
        nanos = larger(nanos, _requests_and_limits(actual)[0])
    return nanos


def _requests_and_limits(data: bytes) -> tuple[dict[str, int], dict[str, int]]:
    resources = decode(data, _Resources)
    with within("requests"):
        requests = parse_non_negative(resources.requests)
    limits = resources.limits
    if isinstance(limits, dict):
        limits = {name: limit for name, limit in limits.items() if name not in requests}
    with within("limits"):
        return requests, parse_non_negative(limits)
