"""The one name under which a device class is counted, whichever name a quota uses for it.

That is its `extendedResourceName`, or the last one that it had, or else its long name.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TypeVar

from quotagate.api.annotations import parse_names
from quotagate.api.devices.claims import ClassObject
from quotagate.api.quotas.quota import Quota
from quotagate.common.errors import within
from quotagate.common.interning import shared_text
from quotagate.engine.model.objects import Flavor
from quotagate.engine.model.policy import Policy

CLASS_SUFFIX = ".deviceclass.resource.k8s.io/devices"
# On a DeviceClass: every extendedResourceName that it has had, newest last. The leader writes it.
NAMES_ANNOTATION = "quotagate.io/extended-resource-names"
_Number = TypeVar("_Number", int, float)


class ClassNames:
    def __init__(self) -> None:
        # By class, newest last. A deleted class keeps them: its pods may run on, and it may return.
        self.history: dict[str, tuple[str, ...]] = {}
        # The classes that exist and whose annotation lacks some of their history.
        self.unrecorded: set[str] = set()
        self._in_force: dict[str, tuple[str, ...]] = {}
        # From each long name, and each former extendedResourceName, to the name in force.
        self._aliases: dict[str, str] = {}

    def note(self, device_class: str, stored: ClassObject | None) -> None:
        """It takes effect with `enforce`. Raises InputError for a malformed annotation."""
        self.unrecorded.discard(device_class)
        if stored is None:
            return
        names = self.history.get(device_class, ())
        recorded: tuple[str, ...] = ()
        try:
            if (text := stored.metadata.annotations.get(NAMES_ANNOTATION)) is not None:
                with within(f"annotation {NAMES_ANNOTATION}"):
                    names = recorded = parse_names(text)
        finally:
            if newest := stored.spec.extended_resource_name:
                names = (*(name for name in names if name != newest), newest)
            self.history.pop(device_class, None)
            if names:
                self.history[device_class] = names
            if names != recorded:
                self.unrecorded.add(device_class)

    @property
    def pending(self) -> bool:
        return self.history != self._in_force

    def enforce(self) -> None:
        """Whatever was read before this must be read again."""
        self._in_force = dict(self.history)
        newest = {names[-1] for names in self.history.values()}
        self._aliases = {
            alias: shared_text(names[-1])
            for device_class, names in sorted(self.history.items())
            for alias in (device_class + CLASS_SUFFIX, *names)
            if alias not in newest
        }

    def counted_as(self, resource: str) -> str:
        return self._aliases.get(resource, resource)

    def renames(self, then: Mapping[str, str]) -> dict[str, str]:
        """Followed by the operator's own, which apply to pods and nodes in that order too."""
        return {alias: then.get(name, name) for alias, name in self._aliases.items()} | dict(then)

    def policy(self, policy: Policy) -> Policy:
        if self._aliases.keys().isdisjoint((*policy.capacity, *policy.pack)):
            return policy
        return policy._replace(
            capacity=self._merged(policy.capacity, self._aliases),
            pack=tuple(dict.fromkeys(map(self.counted_as, policy.pack))),
        )

    def flavor(self, flavor: Flavor) -> Flavor:
        if not flavor.resource.endswith(CLASS_SUFFIX):
            return flavor
        return flavor._replace(resource=self.counted_as(flavor.resource))

    def quota(self, quota: Quota, then: Mapping[str, str]) -> Quota:
        """Of two names for one class, the lower max holds, and the higher min up to that max."""
        spec = quota.spec
        if self._aliases.keys().isdisjoint((*quota.max, *quota.min, *spec.weight)):
            return quota
        renames = self.renames(then)
        most = self._merged(spec.max, renames, lowest=True)
        least = self._merged(spec.min, renames)
        return quota._replace(
            spec=spec._replace(
                min=MappingProxyType({r: min(n, most.get(r, n)) for r, n in least.items()}),
                max=most,
                weight=self._merged(spec.weight, renames),
                pool_capacity=spec.pool_capacity and self._merged(spec.pool_capacity, renames),
                pool_grows_to=self._merged(spec.pool_grows_to, renames),
            ),
            # The rules know nothing of the operator's renames.
            min=self._merged(quota.min, self._aliases),
            max=self._merged(quota.max, self._aliases, lowest=True),
            strict_keys=tuple(map(self.counted_as, quota.strict_keys)),
            creation_limit=self._merged(quota.creation_limit, renames, lowest=True),
            written=tuple({**quota.max, **quota.min}),
        )

    def _merged(
        self, amounts: Mapping[str, _Number], renames: Mapping[str, str], *, lowest: bool = False
    ) -> Mapping[str, _Number]:
        pick = min if lowest else max
        merged: dict[str, _Number] = {}
        for written, amount in amounts.items():
            names = [renames[written] if written in self._aliases else written]
            if not written.endswith(CLASS_SUFFIX):
                # A device plug-in may still serve a name that the class has given up.
                names.append(written)
            for name in names:
                merged[name] = pick(amount, merged.get(name, amount))
        return MappingProxyType(merged)
