"""Policies as text."""

from collections.abc import Mapping

from quotagate.api.objects import Json
from quotagate.cli.render.terminal import heading, wrapped

_MOST_SHOWN = 15


def render_policies(policies: Mapping[str, Json]) -> list[str]:
    """A section, or none. `policies` are as `summary.as_data` gives them, by quota."""
    said = {name: " ".join(each["summary"]) for name, each in policies.items() if each["summary"]}
    lines = [wrapped(f"{name}: {said[name]}", "  ", "    ") for name in list(said)[:_MOST_SHOWN]]
    if len(said) > _MOST_SHOWN:
        lines.append(f"  and {len(said) - _MOST_SHOWN} more; -o json lists all")
    return ["\n".join([heading("Policies"), *lines])] if lines else []
