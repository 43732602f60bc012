"""The fields that we decode of Kubernetes objects. The decoder skips all others.

A `Raw` field is decoded only when its bytes have not been seen before: pods of one workload repeat
them, and so share one value.
"""

import re
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Raw

from quotagate.common.errors import InputError

Json = dict[str, Any]
T = TypeVar("T")

_ABSENT = Raw(b"")
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Fields(msgspec.Struct, rename="camel", gc=False):
    pass


class Owner(Fields):
    kind: str = ""
    name: str = ""
    controller: bool | None = None
    api_version: str = ""
    uid: str = ""


class Metadata(Fields):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: _Time | None = None
    deletion_timestamp: _Time | None = None
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()

    @property
    def is_as_good_as_gone(self) -> bool:
        """The API server removes it within the very request that marked it so."""
        return self.deletion_grace_period_seconds == 0 and not self.finalizers


class Named(Fields):
    name: str = ""


class Port(Fields):
    host_port: int = 0
    container_port: int = 0
    protocol: str = "TCP"
    host_ip: str = msgspec.field(default="", name="hostIP")


class Container(Fields):
    name: str = ""
    resources: Raw = _ABSENT
    restart_policy: str | None = None
    ports: tuple[Port, ...] = ()


class VolumeSource(Fields):
    claim_name: str = ""


class EmptyDir(Fields):
    medium: str = ""


class Volume(Fields):
    name: str = ""
    persistent_volume_claim: VolumeSource | None = None
    ephemeral: Fields | None = None
    empty_dir: EmptyDir | None = None
    host_path: Fields | None = None

    @property
    def is_local(self) -> bool:
        """Its data ends with the pod, or stays behind on the node. Shared memory holds none."""
        is_on_disk = self.empty_dir is not None and self.empty_dir.medium != "Memory"
        return is_on_disk or self.host_path is not None or self.ephemeral is not None


class PodClaim(Fields):
    """An entry of `spec.resourceClaims`, or of `status.resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class SchedulingGroup(Fields):
    pod_group_name: str = ""


class WorkloadRef(Fields):
    name: str = ""
    pod_group: str = ""
    replica_key: str = msgspec.field(default="", name="podGroupReplicaKey")


class PodSpec(Fields):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Raw = _ABSENT
    overhead: Raw = _ABSENT
    node_name: str | None = None
    scheduler_name: str | None = None
    scheduling_gates: tuple[Named, ...] = ()
    priority: int | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    runtime_class_name: str | None = None
    termination_grace_period_seconds: int | None = None
    node_selector: Raw = _ABSENT
    affinity: Raw = _ABSENT
    tolerations: Raw = _ABSENT
    topology_spread_constraints: Raw = _ABSENT
    volumes: tuple[Volume, ...] = ()
    # Kubernetes' own gangs, from 1.36 and in 1.35.
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None
    host_network: bool = False
    resource_claims: tuple[PodClaim, ...] = ()


class Condition(Fields):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: _Time | None = None


class ContainerStatus(Fields):
    name: str = ""
    allocated_resources: Raw = _ABSENT
    resources: Raw = _ABSENT


class PodStatus(Fields):
    phase: str = ""
    start_time: _Time | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    # Of a resize at the level of the pod.
    allocated_resources: Raw = _ABSENT
    resources: Raw = _ABSENT
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    nominated_node_name: str | None = None


class PodObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    def condition(self, kind: str) -> Condition | None:
        for condition in self.status.conditions:
            if condition.type == kind:
                return condition
        return None


class NodeTaint(Fields):
    key: str = ""
    value: str = ""
    effect: str = "NoSchedule"
    time_added: _Time | None = None


class NodeSpec(Fields):
    unschedulable: bool = False
    taints: tuple[NodeTaint, ...] = ()


class NodeStatus(Fields):
    allocatable: Raw = _ABSENT
    capacity: Raw = _ABSENT
    conditions: tuple[Condition, ...] = ()


class NodeMetadata(Metadata):
    managed_fields: Raw = _ABSENT


class NodeObject(Fields):
    metadata: NodeMetadata = msgspec.field(default_factory=NodeMetadata)
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


def decode(data: bytes | Raw, kind: type[T]) -> T:
    """No bytes stand for an empty object."""
    try:
        return msgspec.json.decode(data or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(_field_first(str(error))) from None


def typed(value: object, kind: type[T]) -> T:
    """Parsed JSON as one of our types, such as `typed(review["object"], PodObject)`."""
    try:
        return decode(msgspec.json.encode(value), kind)
    except (UnicodeError, RecursionError) as error:
        raise InputError(str(error)) from None


def _field_first(problem: str) -> str:
    cause, _, path = problem.replace("`", "").partition(" - at $")
    cause = re.sub(r"\bstr\b", "text", cause[:1].lower() + cause[1:]).replace(" | null", "")
    return f"{path.removeprefix('.')}: {cause}" if path else cause
