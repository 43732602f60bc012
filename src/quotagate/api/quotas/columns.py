"""A quota's figures in a few words each, for the columns of `kubectl get elasticquotas`."""

from collections.abc import Mapping

from quotagate.api import keys
from quotagate.api.pools.profile import ROOT_MAX
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amounts, format_amount
from quotagate.engine.model.decisions import Figures
from quotagate.engine.model.objects import QuotaSpec


def columns(spec: QuotaSpec, figures: Figures) -> dict[str, str]:
    """Annotations, since a column can show only a field that is stored."""
    limited = {r: n for r, n in spec.max.items() if n < ROOT_MAX * (1000 if r == "cpu" else 1)}
    return {
        keys.SHOWN_MIN: _brief(spec.min) or "-",
        keys.SHOWN_MAX: _brief(limited) or "no limit",
        keys.SHOWN_USED: _brief(figures.used) or "-",
        keys.SHOWN_RUNTIME: _brief(figures.runtime) or "-",
    }


def is_our_runtime(annotations: Mapping[str, str], runtime: Amounts) -> bool:
    """Koordinator writes the same annotation, but no column beside it."""
    return annotations.get(keys.SHOWN_RUNTIME) == (_brief(runtime) or "-")


def _brief(amounts: Amounts) -> str:
    """Devices first, and without their domain unless that tells two of them apart."""
    ordered = sorted(amounts, key=lambda r: ("/" not in r, r.startswith(FLAVOR_PREFIX), r))
    short = [name.rpartition("/")[2] for name in ordered]
    return " ".join(
        f"{word if short.count(word) == 1 else name}={format_amount(name, amounts[name])}"
        for name, word in zip(ordered, short, strict=True)
    )
