"""A quota's weights: those that its author gave, and those that we filled in from its max."""

from typing import Any

from quotagate.api import keys
from quotagate.api.annotations import format_json, parse_quantity_texts, parse_resource_list
from quotagate.api.objects import Json
from quotagate.api.quotas.authorship import is_stated
from quotagate.common.errors import InputError
from quotagate.common.quantities import Nanos, canonical, parse_resources


def defaulted(metadata: Json, weight: Nanos) -> set[str]:
    """The resources whose entry in `weight` is still the one that we filled in."""
    annotations = metadata.get("annotations") or {}
    if not (text := annotations.get(keys.DEFAULTED_WEIGHT)):
        return set()
    try:
        whole = text == annotations.get(keys.SHARED_WEIGHT)
        filled = weight if whole else parse_resource_list(text)
    except InputError:
        return set()
    # The author has since written down the same figures. A restored backup states both keys.
    if (
        filled == weight
        and is_stated(metadata, "annotations", keys.SHARED_WEIGHT)
        and not is_stated(metadata, "annotations", keys.DEFAULTED_WEIGHT)
    ):
        return set()
    return {name for name, nanos in filled.items() if weight.get(name) == nanos}


def is_unmarked_default(metadata: Json) -> bool:
    """A weight that no client sent. Koordinator's webhook and our first release wrote those."""
    annotations = metadata.get("annotations") or {}
    return (
        keys.SHARED_WEIGHT in annotations
        and keys.DEFAULTED_WEIGHT not in annotations
        and not is_stated(metadata, "annotations", keys.SHARED_WEIGHT)
    )


def with_default_weight(metadata: Json, maximum: Any, old_max: Nanos | None) -> dict[str, str]:
    """The annotations, with a weight for each resource of max. `old_max` is None at creation."""
    annotations: dict[str, str] = dict(metadata.get("annotations") or {})
    try:
        texts = parse_quantity_texts(annotations.get(keys.SHARED_WEIGHT) or "{}")
        weight, bounds = parse_resources(texts), parse_resources(maximum)
    except InputError:
        # The rules have something to say.
        return annotations
    if any(nanos < 0 for nanos in (*bounds.values(), *weight.values())):
        return annotations
    ours = defaulted(metadata, weight)
    if old_max is not None and is_unmarked_default(metadata):
        # One that has parted from max decides shares today. It moves only when max does.
        ours = set(weight) if old_max == weight or old_max != bounds else set()
    annotations.pop(keys.DEFAULTED_WEIGHT, None)
    given = {name: text for name, text in texts.items() if name not in ours}
    # Completing it again would make a GitOps tool see a difference after every sync.
    as_written = old_max is not None and not ours and any(weight.values())
    if as_written or (not ours and given.keys() == bounds.keys()):
        return annotations
    filled = {name: canonical(maximum[name]) for name in bounds if name not in given}
    kept = {name: canonical(given[name]) for name in bounds if name in given}
    annotations[keys.SHARED_WEIGHT] = format_json(kept | filled)
    return annotations | ({keys.DEFAULTED_WEIGHT: format_json(filled)} if filled else {})
