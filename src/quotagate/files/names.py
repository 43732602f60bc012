"""The names, namespaces and labels that the API server would refuse."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from quotagate.common.errors import quoted
from quotagate.common.names import LABEL_VALUE, NAMESPACE_NAME, usable_name
from quotagate.files.sources import Source

_PART = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_ENDS = "with a letter or digit at each end"
_LABEL_TEXT = f"up to 63 of a-z, A-Z, 0-9, -, _ and ., {_ENDS}"
# Pod templates lie no deeper than this in any kind of job.
_TEMPLATE_DEPTH = 10


class _Form(NamedTuple):
    pattern: re.Pattern[str]
    longest: int
    characters: str

    def allows(self, name: str) -> bool:
        return len(name) <= self.longest and bool(self.pattern.fullmatch(name))

    def refusal(self, name: str) -> str:
        better = usable_name(name)
        example = f", such as {better}" if self.allows(better) else ""
        return f"{quoted(name)}: write up to {self.longest} of {self.characters}{example}"


_SUBDOMAIN = _Form(re.compile(rf"{_PART}(\.{_PART})*"), 253, f"a-z, 0-9, - and ., {_ENDS}")
_DNS_LABEL = _Form(NAMESPACE_NAME, 63, f"a-z, 0-9 and -, {_ENDS}")
# By API group and kind. Every other kind's name is a subdomain.
_FORMS = {
    ("", "Namespace"): _DNS_LABEL,
    ("apps", "StatefulSet"): _DNS_LABEL,
    # The name becomes the value of a label, and a CronJob's gets 11 characters more first.
    ("batch", "Job"): _SUBDOMAIN._replace(longest=63),
    ("batch", "CronJob"): _SUBDOMAIN._replace(longest=52),
    ("quotagate.io", "Flavor"): _SUBDOMAIN._replace(longest=63),
    ("policy", "PodDisruptionBudget"): _Form(re.compile(r"[^/%]+"), 253, "any but / and %"),
}


def refused_names(source: Source) -> Iterator[str]:
    """Each gives the field, the text and what to write."""
    form = _FORMS.get((source.group, source.kind), _SUBDOMAIN)
    if source.name and not form.allows(source.name):
        yield f"metadata.name {form.refusal(source.name)}"
    stem = str(source.metadata.get("generateName") or "")
    # The API server cuts the stem to fit, and adds five characters.
    if stem and not source.name and not form.allows(f"{stem[: form.longest - 5]}x"):
        yield f"metadata.generateName {form.refusal(stem)}"
    if refusal := namespace_refusal(source.namespace):
        yield f"metadata.namespace {refusal}"
    yield from _refused_keys(source.metadata, "metadata")
    if source.kind not in ("Pod", "Node"):
        for path, template in pod_templates(source.manifest.get("spec"), "spec"):
            yield from _refused_keys(template.get("metadata"), f"{path}.metadata")


@lru_cache(4096)
def namespace_refusal(name: str) -> str | None:
    return None if _DNS_LABEL.allows(name) else _DNS_LABEL.refusal(name)


def pod_templates(
    value: object, path: str, depth: int = _TEMPLATE_DEPTH
) -> Iterator[tuple[str, dict[str, object]]]:
    """Found by their shape, since each kind of job keeps them somewhere else."""
    if isinstance(value, dict) and depth:
        if isinstance(spec := value.get("spec"), dict) and "containers" in spec:
            yield path, value
            return
        for key, item in value.items():
            yield from pod_templates(item, f"{path}.{key}", depth - 1)
    elif isinstance(value, list) and depth:
        for index, item in enumerate(value):
            yield from pod_templates(item, f"{path}[{index}]", depth - 1)


def _refused_keys(metadata: object, path: str) -> Iterator[str]:
    if not isinstance(metadata, dict):
        return
    for field in ("labels", "annotations"):
        written = metadata.get(field)
        if isinstance(written, dict):
            for key, value in written.items():
                # Only an annotation's prefix may have capitals.
                if not _is_key(str(key) if field == "labels" else str(key).lower()):
                    yield (
                        f"{path}.{field}: the key {quoted(key)}: write {_LABEL_TEXT}, "
                        "after a DNS name and / if it has a prefix"
                    )
                elif field == "labels" and isinstance(value, str) and not _is_value(value):
                    yield f"{path}.labels: {key}: the value {quoted(value)}: write {_LABEL_TEXT}"


@lru_cache(4096)
def _is_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(LABEL_VALUE.fullmatch(name)) and (not slash or _SUBDOMAIN.allows(prefix))


def _is_value(value: str) -> bool:
    return not value or bool(LABEL_VALUE.fullmatch(value))
