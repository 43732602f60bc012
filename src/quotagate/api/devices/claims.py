"""DeviceClasses, ResourceClaims and ResourceClaimTemplates."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec.structs import astuple

from quotagate.api.devices.shares import Quantities, read_quantities
from quotagate.api.objects import Fields, Metadata
from quotagate.api.pods.placement import NodeSelector
from quotagate.common.errors import InputError
from quotagate.common.interning import shared_text
from quotagate.engine.model.selectors import ANYWHERE, Placement, Selector, Toleration

# Kubernetes allocates no more than this to one claim.
MOST_DEVICES = 32


class _Cel(Fields):
    expression: str = ""


class _Selector(Fields):
    cel: _Cel = msgspec.field(default_factory=_Cel)


class _ClassSpec(Fields):
    selectors: tuple[_Selector, ...] = ()
    extended_resource_name: str | None = None


class ClassObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _ClassSpec = msgspec.field(default_factory=_ClassSpec)


class _CapacityRequests(Fields):
    requests: dict[str, Any] = msgspec.field(default_factory=dict)


class _Toleration(Fields):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class _Option(Fields):
    device_class_name: str
    name: str = ""
    selectors: tuple[_Selector, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Annotated[int, msgspec.Meta(ge=0)] = 1
    admin_access: bool = False
    capacity: _CapacityRequests = msgspec.field(default_factory=_CapacityRequests)
    tolerations: tuple[_Toleration, ...] = ()


class _Request(Fields):
    name: str = ""
    exactly: _Option | None = None
    first_available: tuple[_Option, ...] = ()


class _Devices(Fields):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[Fields, ...] = ()


class _ClaimSpec(Fields):
    devices: _Devices = msgspec.field(default_factory=_Devices)


class Given(Fields):
    """One allocated device."""

    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    consumed_capacity: dict[str, Any] = msgspec.field(default_factory=dict)


class _Results(Fields):
    results: tuple[Given, ...] = ()


class _Allocation(Fields):
    devices: _Results = msgspec.field(default_factory=_Results)
    node_selector: NodeSelector | None = None


class _ClaimStatus(Fields):
    allocation: _Allocation | None = None


class ClaimObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)
    status: _ClaimStatus = msgspec.field(default_factory=_ClaimStatus)


class _TemplateSpec(Fields):
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)


class TemplateObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _TemplateSpec = msgspec.field(default_factory=_TemplateSpec)


class Option(NamedTuple):
    """One way to meet a request."""

    # As an allocation names it: `request`, or `request/alternative`.
    name: str
    device_class: str
    # None for `allocationMode: All`.
    devices: int | None
    expressions: tuple[str, ...]
    admin: bool
    capacity: Quantities = ()
    # Only its tolerations are set.
    tolerations: Placement = ANYWHERE


class Claim(NamedTuple):
    # Each request is met by one of its options.
    requests: tuple[tuple[Option, ...], ...]
    constrained: bool
    # None until the scheduler has allocated it.
    given: tuple[Given, ...] | None = None
    reach: tuple[Selector, ...] | None = None
    # Whether one pod owns it, so that no other pod has it from a template.
    owned_by_pod: bool = False


def read_template(stored: TemplateObject) -> Claim:
    return _claim(stored.spec.spec, "spec.spec")


def read_claim(stored: ClaimObject) -> Claim:
    owned = any(each.kind == "Pod" for each in stored.metadata.owner_references)
    claim = _claim(stored.spec, "spec")._replace(owned_by_pod=owned)
    if allocation := stored.status.allocation:
        reach = allocation.node_selector.terms() if allocation.node_selector else None
        return claim._replace(given=allocation.devices.results, reach=reach)
    return claim


def _claim(spec: _ClaimSpec, path: str) -> Claim:
    requests: list[tuple[Option, ...]] = []
    for index, request in enumerate(spec.devices.requests):
        if request.exactly:
            requests.append((_option(request.name, request.exactly),))
        elif options := request.first_available:
            requests.append(tuple(_option(f"{request.name}/{o.name}", o) for o in options))
        else:
            raise InputError(f"{path}.devices.requests[{index}] needs exactly or firstAvailable")
    return Claim(tuple(requests), bool(spec.devices.constraints))


def _option(name: str, option: _Option) -> Option:
    return Option(
        shared_text(name),
        shared_text(option.device_class_name),
        None if option.allocation_mode == "All" else option.count or 1,
        tuple(shared_text(each.cel.expression) for each in option.selectors),
        option.admin_access,
        read_quantities(option.capacity.requests),
        Placement(tolerations=tuple(Toleration(*astuple(each)) for each in option.tolerations)),
    )
