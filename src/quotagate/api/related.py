"""The objects that a pod refers to, and what they add to its size and its placement."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec

from quotagate.api.devices.catalog import Catalog
from quotagate.api.devices.claims import (
    Claim,
    ClaimObject,
    ClassObject,
    TemplateObject,
    read_claim,
    read_template,
)
from quotagate.api.devices.sizing import Sizer
from quotagate.api.devices.slices import SliceObject, read_slice
from quotagate.api.objects import Fields, Metadata, PodClaim, PodObject
from quotagate.api.pods.peers import read_peers
from quotagate.api.pods.requests import CLASS_PREFIX
from quotagate.api.pods.volumes import (
    Reach,
    VolumeClaim,
    VolumeClaimObject,
    VolumeObject,
    read_volume,
    read_volume_claim,
)
from quotagate.engine.model.amounts import Amounts, add_to
from quotagate.engine.model.cards import CardUse, Part
from quotagate.engine.model.objects import SharedClaim
from quotagate.engine.model.selectors import Placement, Selector, selects
from quotagate.plugins import Amounts as WholeAmounts

CLASS = "DeviceClass"
SLICE = "ResourceSlice"
CLAIM = "ResourceClaim"
TEMPLATE = "ResourceClaimTemplate"
VOLUME_CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"
NAMESPACE = "Namespace"
POD_GROUP = "PodGroup"

# A kind, and `namespace/name` or `name`; or "" for all objects of the kind.
Reference = tuple[str, str]

_MOST_CACHED = 256


class NamespaceObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class Kind(NamedTuple):
    group: str
    namespaced: bool
    stored_as: type[Any]


KINDS = {
    CLASS: Kind("resource.k8s.io", False, ClassObject),
    SLICE: Kind("resource.k8s.io", False, SliceObject),
    CLAIM: Kind("resource.k8s.io", True, ClaimObject),
    TEMPLATE: Kind("resource.k8s.io", True, TemplateObject),
    VOLUME_CLAIM: Kind("", True, VolumeClaimObject),
    VOLUME: Kind("", False, VolumeObject),
    NAMESPACE: Kind("", False, NamespaceObject),
}


@dataclass(slots=True)
class Joined:
    """One pod, with all that it refers to."""

    requests: Amounts
    # Its requests, but with claims at their worst case and in whole devices.
    charged: WholeAmounts
    placement: Placement
    shared_claims: tuple[SharedClaim, ...] = ()
    parts: tuple[Part, ...] = ()
    uses: tuple[CardUse, ...] = ()
    # Why it cannot start: something that it refers to does not exist.
    missing: str | None = None
    notes: list[str] = field(default_factory=list)
    # The most devices that its claims allow, by class. None while a claim is missing.
    asked: Counter[str] | None = None
    # It must be read again when one of these changes.
    references: set[Reference] = field(default_factory=set)


class Change(NamedTuple):
    references: tuple[Reference, ...] = ()
    # Those whose devices may have changed. None among them stands for all.
    nodes: frozenset[str | None] = frozenset()
    problem: str | None = None


CLASSES_CHANGED = Change(((CLASS, ""),), frozenset([None]))


class Related:
    def __init__(self) -> None:
        self.catalog = Catalog()
        # False where the cluster has no resource.k8s.io/v1, so that claims cannot be read.
        self.has_devices = True
        # Whether a volume claim that is not here does not exist. Files seldom have them all.
        self.has_volumes = False
        # True where the owner chooses the moment at which a class's new name takes effect.
        self.defers_names = False
        self._claims: dict[str, Claim] = {}
        self._templates: dict[str, Claim] = {}
        self._group_templates: dict[str, frozenset[tuple[str, str]]] = {}
        self._volume_claims: dict[str, VolumeClaim] = {}
        self._volumes: dict[str, Reach] = {}
        self._namespaces: dict[str, Mapping[str, str]] = {}
        self._selected = lru_cache(_MOST_CACHED)(self._select_namespaces)
        self._plain: dict[str, tuple[dict[str, Any], Callable[[Any], object]]] = {
            CLAIM: (self._claims, read_claim),
            TEMPLATE: (self._templates, read_template),
            VOLUME_CLAIM: (self._volume_claims, read_volume_claim),
            VOLUME: (self._volumes, read_volume),
            NAMESPACE: (self._namespaces, _namespace_labels),
        }

    def store(self, kind: str, key: str, stored: Any) -> Change:
        """`stored` is of the kind's `stored_as`, or None to remove it. Raises InputError."""
        if kind == CLASS:
            problem = self.catalog.set_class(key, stored)
            if not self.defers_names:
                self.catalog.names.enforce()
            return CLASSES_CHANGED._replace(problem=problem)
        if kind == SLICE:
            nodes = self.catalog.set_slice(key, stored and read_slice(stored))
            return Change(((SLICE, ""), *((SLICE, n) for n in nodes if n)), frozenset(nodes))
        known, read = self._plain[kind]
        before = known.pop(key, None)
        if stored is not None:
            known[key] = read(stored)
        if known.get(key) == before:
            return Change()
        if kind == NAMESPACE:
            self._selected.cache_clear()
            key = ""
        return Change(((kind, key),))

    def share_templates(self, group: str, templates: frozenset[tuple[str, str]] | None) -> Change:
        """The claims, by name and template, that are made once for all pods of that PodGroup."""
        before = self._group_templates.pop(group, None)
        if templates:
            self._group_templates[group] = templates
        return Change() if (templates or None) == before else Change(((POD_GROUP, group),))

    def join(self, pod: PodObject, requests: WholeAmounts, placement: Placement) -> Joined:
        """Works out what `placement` names as unmodelled. Raises InputError."""
        joined = Joined(requests, requests, placement)

        def namespaces(selector: Selector) -> frozenset[str]:
            joined.references.add((NAMESPACE, ""))
            return self._selected(selector)

        joined.placement = placement._replace(unmodelled=(), peers=read_peers(pod, namespaces))
        self._rename_classes(joined)
        if pod.spec.resource_claims:
            self._add_claims(pod, joined)
        if pod.spec.volumes and not pod.spec.node_name:
            self._add_volumes(pod, joined)
        return joined

    def _select_namespaces(self, selector: Selector) -> frozenset[str]:
        known = self._namespaces.items()
        return frozenset(name for name, labels in known if selects(selector, labels))

    def _rename_classes(self, joined: Joined) -> None:
        """A container may ask for any class as a plain resource, which must not escape the max."""
        if any(name.startswith(CLASS_PREFIX) for name in joined.requests):
            joined.references.add((CLASS, ""))
            renamed: Counter[str] = Counter()
            for name, amount in joined.charged.items():
                device_class = name.removeprefix(CLASS_PREFIX)
                is_class = device_class != name
                renamed[self.catalog.resource(device_class) if is_class else name] += amount
            joined.requests = joined.charged = MappingProxyType(dict(renamed))

    def _add_claims(self, pod: PodObject, joined: Joined) -> None:
        joined.references.add((CLASS, ""))
        if not self.has_devices:
            joined.notes.append("devices are not charged: resource.k8s.io/v1 cannot be read")
            _constrain(joined, (), {"resource claims"})
            return
        joined.references.add((SLICE, pod.spec.node_name or ""))
        sizer = Sizer(self.catalog, pod.spec.node_name)
        requests, charged = dict(joined.requests), dict(joined.charged)
        shared: dict[str, SharedClaim] = {}
        for entry in pod.spec.resource_claims:
            key, claim = self._find_claim(pod, entry, joined)
            if claim is None or key in shared:
                continue
            size = sizer.size(f"claim {entry.name}", claim)
            if key is None:
                add_to(requests, size.requests)
                add_to(charged, size.charge)
                joined.parts += tuple(size.parts)
                joined.uses += tuple(size.uses)
            else:
                takes, costs = MappingProxyType(size.requests), MappingProxyType(size.whole_charge)
                shared[key] = SharedClaim(key, takes, costs, tuple(size.uses))
        joined.requests, joined.charged = MappingProxyType(requests), MappingProxyType(charged)
        joined.shared_claims = tuple(each for each in shared.values() if each.charge)
        joined.notes += dict.fromkeys(sizer.notes)
        joined.asked = None if joined.missing else sizer.asked
        for name in sizer.asked.keys() - self.catalog.classes.keys():
            joined.missing = joined.missing or f"its {CLASS} {name} does not exist"
        _constrain(joined, tuple(sizer.also), sizer.unmodelled)

    def _find_claim(
        self, pod: PodObject, entry: PodClaim, joined: Joined
    ) -> tuple[str | None, Claim | None]:
        """The claim's key if other pods may use it too, and the claim."""
        namespace = pod.metadata.namespace
        made = [each for each in pod.status.resource_claim_statuses if each.name == entry.name]
        if made and not made[0].resource_claim_name:
            return None, None
        name = entry.resource_claim_name or (made[0].resource_claim_name if made else None)
        key = f"{namespace}/{name}"
        if name:
            joined.references.add((CLAIM, key))
            if claim := self._claims.get(key):
                is_own = claim.owned_by_pod and not entry.resource_claim_name
                return None if is_own else key, claim
        if template := entry.resource_claim_template_name:
            joined.references.add((TEMPLATE, f"{namespace}/{template}"))
            if claim := self._templates.get(f"{namespace}/{template}"):
                return self._key_in_group(pod, (entry.name, template), joined), claim
        absent = f"{TEMPLATE} {template}" if template else f"{CLAIM} {name}"
        joined.missing = joined.missing or f"its {absent} does not exist"
        return None, None

    def _key_in_group(self, pod: PodObject, entry: tuple[str, str], joined: Joined) -> str | None:
        if pod.spec.scheduling_group is None:
            return None
        group = f"{pod.metadata.namespace}/{pod.spec.scheduling_group.pod_group_name}"
        joined.references.add((POD_GROUP, group))
        return f"{group}-{entry[0]}" if entry in self._group_templates.get(group, ()) else None

    def _add_volumes(self, pod: PodObject, joined: Joined) -> None:
        reach: Reach = ()
        unmodelled = set()
        for volume in pod.spec.volumes:
            named = volume.persistent_volume_claim
            if not (named or volume.ephemeral):
                continue
            name = named.claim_name if named else f"{pod.metadata.name}-{volume.name}"
            key = f"{pod.metadata.namespace}/{name}"
            joined.references.add((VOLUME_CLAIM, key))
            claim = self._volume_claims.get(key)
            if claim is None and named and self.has_volumes:
                joined.missing = joined.missing or f"its {VOLUME_CLAIM} {name} does not exist"
            if claim and claim.volume:
                joined.references.add((VOLUME, claim.volume))
            if claim and claim.volume in self._volumes:
                reach += self._volumes[claim.volume]
            else:
                unmodelled.add("unbound volumes")
            if claim and claim.one_pod:
                unmodelled.add("ReadWriteOncePod volumes")
        _constrain(joined, reach, unmodelled)


def _constrain(joined: Joined, reach: Reach, unmodelled: set[str]) -> None:
    placement = joined.placement
    joined.placement = placement._replace(
        also=tuple(dict.fromkeys((*placement.also, *reach))),
        unmodelled=(*placement.unmodelled, *sorted(unmodelled)),
    )


def _namespace_labels(stored: NamespaceObject) -> Mapping[str, str]:
    return stored.metadata.labels | {"kubernetes.io/metadata.name": stored.metadata.name}
