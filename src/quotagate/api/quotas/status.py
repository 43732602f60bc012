"""A quota's figures, as Koordinator's annotations and `status.used`."""

from quotagate.api import keys
from quotagate.api.annotations import format_resource_list, parse_resource_list
from quotagate.api.objects import Json
from quotagate.api.quotas.columns import columns
from quotagate.api.quotas.quota import Problem, Quota
from quotagate.common.errors import InputError
from quotagate.common.quantities import to_amounts, to_quantities
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.decisions import Figures
from quotagate.engine.model.objects import QuotaSpec

_STALE_WEIGHT = (
    f"weight-stale: {keys.SHARED_WEIGHT} was filled in from an earlier max; "
    "remove that annotation to let it follow max, or put it in the quota's file to keep it"
)


def status_patch(stored: Quota, figures: Figures, guarantee_usage: bool) -> Json:
    """A merge patch of what differs from the stored quota; empty if nothing does.

    Annotations compare as in Koordinator, where absent, empty and all zero are the same.
    `status.used` shows its zeros, so that a column for it is never blank.
    """
    wanted: dict[str, Amounts] = {
        keys.CHILD_REQUEST: figures.child_request,
        keys.REQUEST: figures.request,
        keys.RUNTIME: figures.runtime,
        keys.NON_PREEMPTIBLE_REQUEST: figures.non_preemptible_request,
        keys.NON_PREEMPTIBLE_USED: figures.non_preemptible_used,
        keys.ALLOCATED: figures.allocated if guarantee_usage else {},
        keys.GUARANTEED: figures.guaranteed if guarantee_usage else {},
    }
    annotations = {
        key: format_resource_list(amounts)
        for key, amounts in wanted.items()
        if not _says(stored.annotations.get(key), amounts)
    }
    patch: Json = {"metadata": {"annotations": annotations}} if annotations else {}
    if to_amounts(stored.used) != dict(figures.used):
        patch["status"] = {"used": dict.fromkeys(stored.used) | to_quantities(figures.used)}
    return patch


def remarks_patch(
    stored: Quota, spec: QuotaSpec, figures: Figures, problems: list[Problem]
) -> Json:
    """The metadata that tells people of the quota, where it differs. `spec` is as enforced."""
    said = [f"{p.rule}: {p.detail if p.quota == stored.name else p.message}" for p in problems]
    if stored.has_stale_weight:
        said.append(_STALE_WEIGHT)
    wanted = columns(stored.spec, figures) | {keys.PROBLEM: "; ".join(said) or None}
    patch = {"annotations": {k: v for k, v in wanted.items() if stored.annotations.get(k) != v}}
    if spec.tree != stored.spec.tree and not stored.states_tree:
        patch["labels"] = {keys.TREE_ID: spec.tree or None}
    return {field: changes for field, changes in patch.items() if changes}


def _says(text: str | None, amounts: Amounts) -> bool:
    if not text:
        return not any(amounts.values())
    if text == format_resource_list(amounts):
        return True
    try:
        return _without_zeros(to_amounts(parse_resource_list(text))) == _without_zeros(amounts)
    except InputError:
        return False


def _without_zeros(amounts: Amounts) -> Amounts:
    return {name: amount for name, amount in amounts.items() if amount}
