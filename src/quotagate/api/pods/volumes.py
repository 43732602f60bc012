"""PersistentVolumeClaims and PersistentVolumes: the nodes that can mount a volume."""

from typing import NamedTuple

import msgspec

from quotagate.api.objects import Fields, Metadata
from quotagate.api.pods.placement import NodeSelector
from quotagate.engine.model.selectors import Requirement, Selector

_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")

# Each is the terms of one node selector.
Reach = tuple[tuple[Selector, ...], ...]


class _ClaimSpec(Fields):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()


class VolumeClaimObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)


class _Affinity(Fields):
    required: NodeSelector | None = None


class _VolumeSpec(Fields):
    node_affinity: _Affinity = msgspec.field(default_factory=_Affinity)


class VolumeObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _VolumeSpec = msgspec.field(default_factory=_VolumeSpec)


class VolumeClaim(NamedTuple):
    # Empty until it is bound, or names the volume that it will be bound to.
    volume: str
    one_pod: bool


def read_volume_claim(stored: VolumeClaimObject) -> VolumeClaim:
    return VolumeClaim(stored.spec.volume_name, "ReadWriteOncePod" in stored.spec.access_modes)


def read_volume(stored: VolumeObject) -> Reach:
    required, labels = stored.spec.node_affinity.required, stored.metadata.labels
    reach: Reach = (required.terms(),) if required else ()
    zones = tuple(
        Requirement(key, "In", tuple(labels[key].split("__")))
        for key in _ZONE_LABELS
        if key in labels
    )
    if zones:
        # The scheduler lets a node that is in no zone mount any volume.
        reach += ((zones, tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)),)
    return reach
