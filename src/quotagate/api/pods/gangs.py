"""Each way of declaring a gang."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from quotagate.api import keys
from quotagate.api.annotations import or_warning, parse_names
from quotagate.api.objects import Fields, Json, Metadata, typed
from quotagate.common.durations import parse_duration
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.interning import shared
from quotagate.engine.model.objects import GangSpec

_MATCH_POLICIES = ("once-satisfied", "only-waiting", "waiting-and-running")


class _PodGroupSpec(Fields):
    min_member: int = 1
    schedule_timeout_seconds: int | None = None


class _PodGroup(Fields):
    metadata: Metadata
    spec: _PodGroupSpec = msgspec.field(default_factory=_PodGroupSpec)


def read_pod_group(manifest: Json) -> tuple[str, GangSpec]:
    """The `namespace/name` and settings of a PodGroup of either API group."""
    group = typed(manifest, _PodGroup)
    metadata, seconds = group.metadata, group.spec.schedule_timeout_seconds
    spec = _spec(group.spec.min_member, f"{seconds}s", *_shared_settings(metadata.annotations))
    return f"{metadata.namespace}/{metadata.name}", spec


def read_gang(
    labels: Mapping[str, str], annotations: Mapping[str, str]
) -> tuple[str | None, GangSpec | None]:
    """The name of a pod's gang, and the settings that the pod itself gives for it."""
    if name := labels.get(keys.POD_GROUP) or labels.get(keys.UPSTREAM_POD_GROUP):
        return name, None
    name = labels.get(keys.OLD_GANG_NAME) or annotations.get(keys.GANG_NAME)
    if not name:
        return None, None
    # Only the gangs that we name ourselves have a slash, so that none can be joined by name.
    name = name.replace("/", ".")
    minimum = labels.get(keys.OLD_GANG_MIN) or annotations.get(keys.GANG_MIN)
    if minimum is None:
        return name, None
    with within(keys.OLD_GANG_MIN if labels.get(keys.OLD_GANG_MIN) else keys.GANG_MIN):
        members = parse_count(minimum)
    return name, _spec(members, annotations.get(keys.GANG_WAIT, ""), *_shared_settings(annotations))


def gang_warnings(annotations: Mapping[str, str]) -> list[str]:
    """The settings that fall back to their defaults, as they do in Koordinator."""
    parsers: dict[str, Callable[[str], Any]] = {
        keys.GANG_WAIT: parse_duration,
        keys.GANG_GROUPS: parse_names,
        keys.GANG_MATCH_POLICY: _parse_match_policy,
        keys.OLD_GANG_MATCH_POLICY: _parse_match_policy,
    }
    warnings: list[str] = []
    for key, parse in parsers.items():
        if key in annotations:
            with or_warning(key, warnings):
                parse(annotations[key])
    return warnings


def _shared_settings(annotations: Mapping[str, str]) -> tuple[str, str]:
    policy = annotations.get(keys.GANG_MATCH_POLICY) or annotations.get(keys.OLD_GANG_MATCH_POLICY)
    return annotations.get(keys.GANG_GROUPS, ""), policy or ""


@shared
def _spec(members: int, timeout: str, groups: str, match_policy: str) -> GangSpec:
    spec = GangSpec(max(members, 1), once_satisfied=match_policy not in _MATCH_POLICIES[1:])
    with suppress(InputError):
        spec = spec._replace(timeout=parse_duration(timeout) or spec.timeout)
    with suppress(InputError):
        spec = spec._replace(group=tuple(sorted(parse_names(groups))))
    return spec


def parse_count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,9}", text):
        raise InputError(f"{quoted(text)} is not a number of pods")
    return int(text)


def _parse_match_policy(text: str) -> str:
    if text not in _MATCH_POLICIES:
        raise InputError(f"{quoted(text)} is not one of {', '.join(_MATCH_POLICIES)}")
    return text
