"""The reader, with the table of owner kinds."""

from dataclasses import dataclass, field

from quotagate.api.objects import Json, PodObject, typed
from quotagate.api.pods.placement import read_placement
from quotagate.api.pods.requests import effective_requests
from quotagate.api.reader import Reader
from quotagate.engine.model.objects import PodTemplate
from quotagate.workloads.kinds.table import Kinds


@dataclass(frozen=True)
class WorkloadReader(Reader):
    kinds: Kinds = field(default_factory=Kinds)

    def template(self, manifest: Json, namespace: str) -> PodTemplate:
        """What a pod made from this will ask for. Raises InputError."""
        stored = typed({"spec": manifest.get("spec") or {}}, PodObject)
        stored.metadata.namespace = namespace
        stored.metadata.labels = typed(labels_of(manifest), dict[str, str])
        annotations = labels_of(manifest, "annotations").items()
        stored.metadata.annotations = {
            k: str(v) for k, v in annotations if k in self.gpus.annotations
        }
        effective_requests(stored)
        read_placement(stored.spec)
        return self.pod(stored).template


def labels_of(template: Json, which: str = "labels") -> Json:
    """Operators store `metadata: null`, and a CRD with no schema stores anything."""
    metadata = template.get("metadata")
    found = metadata.get(which) if isinstance(metadata, dict) else None
    return found if isinstance(found, dict) else {}
