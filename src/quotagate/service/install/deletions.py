"""The guards against a deletion that would lift limits as a side effect.

They bind administrators too, since nobody else may delete these things. An annotation on the
object lifts them, and the API server reads that by itself.
"""

from collections.abc import Iterable
from typing import NamedTuple

from quotagate.api.annotations import format_json
from quotagate.api.flavors.checks import flavor_names
from quotagate.api.own_objects import ALLOW_DELETION
from quotagate.engine.model.objects import RESERVED_QUOTAS, QuotaSpec, namespaces_of
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, FLAVORS, QUOTA_POLICIES, QUOTA_PROFILES

_DEFINED = (ELASTIC_QUOTAS, FLAVORS, QUOTA_POLICIES, QUOTA_PROFILES)
_NAME = "oldObject.metadata.name"
# What is being deleted already must be able to finish.
_ALLOWED = (
    f"oldObject.metadata.?annotations[?'{ALLOW_DELETION}'].orValue('') == 'true'"
    " || has(oldObject.metadata.deletionTimestamp)"
)


class _Needs(NamedTuple):
    """What the limits of one quota depend on."""

    namespace: str
    parent: str | None
    governs_elsewhere: bool
    flavors: list[str]


class Dependencies:
    """The flavors and namespaces that stored quotas cannot do without."""

    def __init__(self) -> None:
        self._needs: dict[str, _Needs] = {}

    def notice(self, name: str, spec: QuotaSpec | None) -> bool:
        """Says whether they may have changed."""
        before = self._needs.pop(name, None)
        if spec and name not in RESERVED_QUOTAS:
            elsewhere = {*namespaces_of(spec), *(spec.open_to or ())} - {spec.namespace}
            needs = _Needs(spec.namespace, spec.parent, bool(elsewhere), flavor_names(spec))
            self._needs[name] = needs
        return self._needs.get(name) != before

    def flavors(self) -> set[str]:
        return {flavor for needs in self._needs.values() for flavor in needs.flavors}

    def namespaces(self) -> set[str]:
        """A namespace whose quotas govern only its own pods can go: it takes those with it."""
        found = set()
        for needs in self._needs.values():
            if needs.governs_elsewhere:
                found.add(needs.namespace)
            parent = self._needs.get(needs.parent or "")
            if parent and parent.namespace != needs.namespace:
                found.add(parent.namespace)
        return found


def of_definitions() -> Json:
    versions = ", ".join(f"'{each}': '{each.version}'" for each in _DEFINED)

    def serves(crd: str) -> str:
        return f"{crd}.spec.versions.exists(v, v.served && v.name == {{{versions}}}[{_NAME}])"

    stays = f"request.operation == 'UPDATE' && ({serves('object')} || !{serves('oldObject')})"
    harm = "quotas are in force, and their limits would end if this CRD were deleted or not served"
    return _among(map(str, _DEFINED)) | _refusal("crd", harm, unless=stays)


def of_flavors(names: Iterable[str]) -> Json:
    harm = "a quota names this Flavor, and its min and max would end with it; edit the quota first"
    return _among(names) | _refusal("flavor", harm)


def of_namespaces() -> Json:
    """The binding selects them, since there can be thousands."""
    harm = (
        "this namespace stores quotas for other namespaces, or quotagate and its usage records; "
        "move or delete those quotas, or uninstall quotagate, first"
    )
    return _refusal("namespace", harm)


def _among(names: Iterable[str]) -> Json:
    """Not by `resourceNames`: a request that deletes a collection has no name."""
    listed = format_json(sorted(names))
    return {"matchConditions": [{"name": "is-needed", "expression": f"{_NAME} in {listed}"}]}


def _refusal(kind: str, harm: str, unless: str = "false") -> Json:
    command = f"'{harm}. To do it anyway: kubectl annotate {kind} ' + {_NAME}"
    validation = {
        "expression": f"{unless} || {_ALLOWED}",
        "messageExpression": f"{command} + ' {ALLOW_DELETION}=true'",
        "reason": "Forbidden",
    }
    return {"validations": [validation]}
