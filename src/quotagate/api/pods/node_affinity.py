"""Writing a choice of nodes into a pod's spec, in the ways that a gated pod may be changed."""

from quotagate.api.objects import Json
from quotagate.api.pods.placement import PREFERRED, REQUIRED
from quotagate.engine.model.decisions import Release
from quotagate.engine.model.selectors import NODE_NAME, Requirement, Selector

_STRONGEST = 100


def steering(spec: Json, release: Release, also_required: Selector = ()) -> Json:
    """The pod's `nodeSelector` and `affinity`, where they must change. Twice changes nothing."""
    selector = dict(spec.get("nodeSelector") or {})
    required = list(also_required)
    for each in release.require:
        is_label = each.operator == "In" and len(each.values) == 1 and each.key != NODE_NAME
        if not is_label or selector.setdefault(each.key, each.values[0]) != each.values[0]:
            required.append(each)
    affinity = with_required(spec.get("affinity"), tuple(required))
    affinity = _with_preferred(affinity, release.prefer)
    if release.prefer_node:
        affinity = _with_preferred(
            affinity, (Requirement(NODE_NAME, "In", (release.prefer_node,)),)
        )
    wanted = {"nodeSelector": selector, "affinity": affinity}
    return {field: value for field, value in wanted.items() if value != (spec.get(field) or {})}


def with_required(affinity: Json | None, selector: Selector) -> Json:
    """A pod's `spec.affinity` with the selector in every required term."""
    affinity = affinity or {}
    if not selector:
        return affinity
    node_affinity = affinity.get("nodeAffinity") or {}
    terms = [
        # An empty term matches no node, and must not come to match any.
        _extended(term, selector) if any(term.values()) else term
        for term in (node_affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or ()
    ]
    required = {"nodeSelectorTerms": terms or [_extended({}, selector)]}
    return affinity | {"nodeAffinity": node_affinity | {REQUIRED: required}}


def _with_preferred(affinity: Json, selector: Selector) -> Json:
    if not selector:
        return affinity
    node_affinity = affinity.get("nodeAffinity") or {}
    terms = node_affinity.get(PREFERRED) or []
    term = {"weight": _STRONGEST, "preference": _extended({}, selector)}
    if term in terms:
        return affinity
    return affinity | {"nodeAffinity": node_affinity | {PREFERRED: [*terms, term]}}


def _extended(term: Json, selector: Selector) -> Json:
    extended = dict(term)
    for key, operator, values in selector:
        field, key = (
            ("matchFields", "metadata.name") if key == NODE_NAME else ("matchExpressions", key)
        )
        written = {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
        present = extended.get(field) or []
        if written not in present:
            extended[field] = [*present, written]
    return extended
