"""Selectors, affinity and tolerations."""

import msgspec

from quotagate.api.objects import Fields, PodSpec, decode
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.interning import shared
from quotagate.engine.model.selectors import NODE_NAME, Placement, Requirement, Selector, Toleration

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


class _Expression(Fields):
    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def requirement(self) -> Requirement:
        return Requirement(self.key, self.operator, self.values or ())


class LabelSelector(Fields, forbid_unknown_fields=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[_Expression, ...] | None = None

    def selector(self) -> Selector:
        expressions = tuple(each.requirement() for each in self.match_expressions or ())
        for key, operator, values in expressions:
            if operator not in _LABEL_OPERATORS:
                raise InputError(f"{quoted(operator)} is not one of {', '.join(_LABEL_OPERATORS)}")
            if bool(values) != (operator in ("In", "NotIn")):
                raise InputError(f"{key} {operator} {'takes no' if values else 'needs'} values")
        return _equalities(self.match_labels or {}) + expressions


class _Term(Fields):
    match_expressions: tuple[_Expression, ...] = ()
    match_fields: tuple[_Expression, ...] = ()

    def selector(self) -> Selector:
        fields = [each.requirement()._replace(key=NODE_NAME) for each in self.match_fields]
        return (*(each.requirement() for each in self.match_expressions), *fields)


class NodeSelector(Fields):
    node_selector_terms: tuple[_Term, ...] = ()

    def terms(self) -> tuple[Selector, ...]:
        return tuple(term.selector() for term in self.node_selector_terms) or ((),)


class _PreferredTerm(Fields):
    preference: _Term = msgspec.field(default_factory=_Term)


class _NodeAffinity(Fields):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)
    preferred: tuple[_PreferredTerm, ...] = msgspec.field(default=(), name=PREFERRED)


class _PodAffinity(Fields):
    required: tuple[Fields, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[Fields, ...] = msgspec.field(default=(), name=PREFERRED)


class _Affinity(Fields):
    node_affinity: _NodeAffinity = msgspec.field(default_factory=_NodeAffinity)
    pod_affinity: _PodAffinity = msgspec.field(default_factory=_PodAffinity)
    pod_anti_affinity: _PodAffinity = msgspec.field(default_factory=_PodAffinity)


class _Toleration(Fields):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class _Spread(Fields):
    when_unsatisfiable: str = "DoNotSchedule"


def read_placement(spec: PodSpec) -> Placement:
    """What a spec says by itself. The rest is named as unmodelled, for `Related.join`."""
    unmodelled: tuple[str, ...] = ("resource claims",) if spec.resource_claims else ()
    if claims_volumes(spec):
        unmodelled += ("volumes",)
    containers, every = spec.containers + spec.init_containers, spec.host_network
    if [1 for each in containers for port in each.ports if every or port.host_port]:
        unmodelled += ("host ports",)
    return _placement(
        bytes(spec.node_selector),
        bytes(spec.affinity),
        bytes(spec.tolerations),
        bytes(spec.topology_spread_constraints),
        unmodelled,
    )


def claims_volumes(spec: PodSpec) -> bool:
    for volume in spec.volumes:  # noqa: SIM110 (a generator costs three times as much)
        if volume.persistent_volume_claim or volume.ephemeral:
            return True
    return False


@shared
def _placement(
    node_selector: bytes,
    affinities: bytes,
    tolerations: bytes,
    spread: bytes,
    others: tuple[str, ...],
) -> Placement:
    with within("spec.nodeSelector"):
        selector = _equalities(decode(node_selector, dict[str, str]))
    with within("spec.affinity"):
        affinity = decode(affinities, _Affinity)
    with within("spec.topologySpreadConstraints"):
        spreads = decode(spread or b"[]", list[_Spread])
    required = affinity.node_affinity.required
    terms = required.terms() if required else ()
    unmodelled = {
        "pod affinity": affinity.pod_affinity.required,
        "pod anti-affinity": affinity.pod_anti_affinity.required,
        "topology spread": any(each.when_unsatisfiable == "DoNotSchedule" for each in spreads),
    }
    present = (*(name for name, found in unmodelled.items() if found), *others)
    has_preferences = bool(
        spreads
        or affinity.pod_anti_affinity.required
        or affinity.pod_anti_affinity.preferred
        or affinity.pod_affinity.preferred
        # A term that only names a node is what packing itself writes.
        or any(term.preference.match_expressions for term in affinity.node_affinity.preferred)
    )
    return Placement(
        selector, terms, _tolerations(tolerations), present, has_preferences=has_preferences
    )


@shared
def _tolerations(data: bytes) -> tuple[Toleration, ...]:
    with within("spec.tolerations"):
        return tuple(
            Toleration(each.key, each.operator or "Equal", each.value, each.effect)
            for each in decode(data or b"[]", list[_Toleration])
        )


def _equalities(labels: dict[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (labels[key],)) for key in sorted(labels))
