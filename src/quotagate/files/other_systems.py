"""Other quota systems' objects: `import` converts them, and the other commands point to it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from quotagate.common.errors import InputError, within
from quotagate.files.documents import parse_documents
from quotagate.files.formats import SLURM_FILE
from quotagate.files.sources import YUNIKORN_FILE, Source, with_implied_kind

# An API group, and a kind.
Kind = tuple[str, str]

UPSTREAM = ("scheduling.x-k8s.io", "ElasticQuota")
VOLCANO = ("scheduling.volcano.sh", "Queue")
KAI = ("scheduling.run.ai", "Queue")
ACK = ("scheduling.sigs.k8s.io", "ElasticQuotaTree")
YUNIKORN = (YUNIKORN_FILE["apiVersion"].partition("/")[0], YUNIKORN_FILE["kind"])
SLURM = (SLURM_FILE["apiVersion"].partition("/")[0], SLURM_FILE["kind"])
KUEUE = tuple(
    ("kueue.x-k8s.io", kind) for kind in ("ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor")
)
KUEUE_SETTINGS = ("config.kueue.x-k8s.io", "Configuration")
SCHEDULER_SETTINGS = "KubeSchedulerConfiguration"

QUEUES = {
    UPSTREAM: "scheduler-plugins",
    VOLCANO: "Volcano",
    KAI: "KAI",
    ACK: "ACK",
    YUNIKORN: "YuniKorn",
    SLURM: "Slurm",
    **dict.fromkeys(KUEUE, "Kueue"),
}

_OURS = (
    ("scheduling.sigs.k8s.io", "ElasticQuota"),
    ("quota.koordinator.sh", "ElasticQuotaProfile"),
)
_CONFIGURATION = re.compile(
    rf"{SCHEDULER_SETTINGS}|^apiVersion: {re.escape(KUEUE_SETTINGS[0])}|^partitions:\s+-", re.M
)


def kind_of(source: Source) -> Kind:
    return source.group, source.kind


def refuse_if_only_foreign(sources: Sequence[Source]) -> None:
    """There would be nothing to check, which must not look like a pass."""
    if any(kind_of(source) in _OURS or source.group == "quotagate.io" for source in sources):
        return
    for source in unpacked(sources):
        # Upstream's ElasticQuotas get a warning, and exit status 0.
        if kind_of(source) != UPSTREAM and (system := QUEUES.get(kind_of(source))):
            raise InputError(
                f"{source.place}: this is {system}'s, and there is no quota of quotagate's; "
                "convert the files with `quotagate import` first"
            )


def unpacked(sources: Iterable[Source]) -> list[Source]:
    """Takes schedulers' configurations out of the ConfigMaps that hold them."""
    found = []
    for source in sources:
        data = source.manifest.get("data") if kind_of(source) == ("", "ConfigMap") else None
        texts = data.items() if isinstance(data, dict) else ()
        held = [list(_held_by(source, key, text)) for key, text in texts]
        found += [each for under_key in held for each in under_key]
        if not held or not all(held):
            found.append(source)
    return found


def _held_by(source: Source, key: str, text: object) -> Iterator[Source]:
    if not isinstance(text, str) or not _CONFIGURATION.search(text):
        return
    origin = f"{source.place}: data.{key}"
    with within(origin):
        documents = [each for each in parse_documents(text) if isinstance(each, dict)]
    for manifest in map(with_implied_kind, documents):
        if "kind" in manifest and isinstance(manifest.get("metadata", {}), dict):
            yield Source(origin, {"apiVersion": ""} | manifest)
