"""The names of resources that exist only in Kueue's Configuration, as names that pods ask for."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from quotagate.api.devices.naming import CLASS_SUFFIX
from quotagate.api.objects import Fields, typed
from quotagate.api.quotas.quota import NATIVE_RESOURCES, is_pod_resource
from quotagate.common.errors import within
from quotagate.common.quantities import ONE, parse_nanos
from quotagate.files.sources import Source
from quotagate.importers.fields import listed

# Pods ask for these themselves, whatever else Kueue counts under the same name.
_ASKED_FOR = (*NATIVE_RESOURCES, "nvidia.com/gpu", "amd.com/gpu", "google.com/tpu")
_CONVERTED = ("transformations", "deviceClassMappings")


class _Transformation(Fields):
    input: str
    multiply_by: str = ""
    outputs: dict[str, Any] = msgspec.field(default_factory=dict)


class _Mapping(Fields):
    name: str
    device_class_names: tuple[str, ...] = ()
    sources: Any = None


class _Resources(Fields):
    transformations: tuple[_Transformation, ...] = ()
    device_class_mappings: tuple[_Mapping, ...] = ()


class _Configuration(Fields):
    resources: _Resources = msgspec.field(default_factory=_Resources)


class Charged(NamedTuple):
    resource: str
    # What Kueue charges for one of it, in billionths.
    rate: int = ONE


class Names:
    def __init__(self, configurations: Sequence[Source], covered: Collection[str]) -> None:
        """`covered` has the names that the queues use."""
        self.notes: list[str] = []
        self._covered = covered
        self._charged: dict[str, list[Charged]] = {}
        for source in configurations:
            with within(source.place):
                resources = typed(source.manifest, _Configuration).resources
                said = [*self._map_classes(resources), *self._undo_transformations(resources)]
            self.notes += (f"{source.place}: {note}" for note in (*said, *_left_out(source)))
        doubtful = sorted(name for name in covered if "/" in name)
        if doubtful and not configurations:
            self.notes.append(
                f"give Kueue's Configuration too (the ConfigMap kueue-manager-config): if its "
                f"transformations or deviceClassMappings define {listed(doubtful)}, then what "
                "they count under such a name is not limited here"
            )

    def charged(self, name: str) -> list[Charged]:
        """What a quota on this name limits. Nothing, if no pod can ask for it."""
        return self._charged.get(name) or ([Charged(name)] if is_pod_resource(name) else [])

    def _map_classes(self, resources: _Resources) -> Iterator[str]:
        for mapping in resources.device_class_mappings:
            name, classes = mapping.name, list(mapping.device_class_names)
            if name not in self._covered or not classes:
                continue
            if mapping.sources:
                yield (
                    f"resources.deviceClassMappings: {name} counts parts of devices, which has no "
                    f"equivalent: claims of {listed(classes)} are not limited"
                )
                continue
            ours = [each + CLASS_SUFFIX for each in classes] + [name] * (name in _ASKED_FOR)
            self._charged[name] = [Charged(each) for each in ours]
            yield f"resources.deviceClassMappings: the quotas on {name} are on {listed(ours)}"
            if len(ours) > 1:
                yield (
                    f"each of these gets the whole quota of {name}, so their sum is not limited, "
                    "unless the classes have one extendedResourceName"
                )
            if name not in ours and is_pod_resource(name):
                yield (
                    f"a container that asks for {name} itself is limited only if that is the "
                    "extendedResourceName of the class"
                )

    def _undo_transformations(self, resources: _Resources) -> Iterator[str]:
        inputs: dict[str, list[tuple[_Transformation, int]]] = defaultdict(list)
        for each in resources.transformations:
            for output, rate in each.outputs.items():
                with within(f"resources.transformations: {each.input}: {output}"):
                    inputs[output].append((each, parse_nanos(rate)))
        for output in sorted(inputs.keys() & self._covered):
            (first, rate), *others = inputs[output]
            taken = {each.resource for found in self._charged.values() for each in found}
            is_free = first.input not in {*self._covered, *taken} and is_pod_resource(first.input)
            is_plain = rate > 0 and not (others or first.multiply_by)
            if is_plain and is_free and output not in (*_ASKED_FOR, *self._charged):
                self._charged[output] = [Charged(first.input, rate)]
                yield f"resources.transformations: the quotas on {output} are on {first.input}"
            else:
                names = listed([each.input for each, _ in inputs[output]])
                yield (
                    f"resources.transformations has no equivalent for {output}: pods are charged "
                    f"what they ask for, so its quotas do not limit {names}; "
                    "see --rename-resources and --surcharges"
                )


def _left_out(source: Source) -> Iterator[str]:
    for name in source.manifest.get("resources") or ():
        if name not in _CONVERTED:
            yield f"resources.{name} has no equivalent: a quota limits what its max names"
    if others := sorted(source.manifest.keys() - {"apiVersion", "kind", "metadata", "resources"}):
        yield f"these settings are left out: {', '.join(others)}"
