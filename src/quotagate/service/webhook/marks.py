"""The label by which the API server's selectors know whether a new pod needs another look.

Other webhooks may change a pod after us, its quota label included. Kubernetes then calls again
only those of our webhooks that it has called already and that still match. So:

- A pod that a closed webhook has seen once is DONE, and nothing else is called for it.
- Every other pod meets the open webhook, which matches whatever quota the pod comes to name.
- A pod of a quota that ends up not DONE is checked as it will be stored, in `final_check`.
- A pod that arrives DONE is a copy. It meets a closed webhook first, which takes that away.
- Failing open, a pod with no mark was never seen, and is let in. So every pod that we see gets one.
"""

from quotagate.api import keys
from quotagate.api.objects import PodObject
from quotagate.api.own_objects import DONE, OPEN_PODS_PATH, RECHECK
from quotagate.kube.objects import Json
from quotagate.service.webhook.review import Call, pointer

_PATH = pointer("metadata", "labels", keys.REVIEW)


def mark_for(call: Call, manifest: PodObject, *, governed: bool, fail_open: bool) -> str | None:
    if not governed:
        return RECHECK if fail_open else None
    metadata = manifest.metadata
    seen = keys.REVIEW in metadata.labels or keys.ADMISSION in metadata.annotations
    return RECHECK if seen or call.path.startswith(OPEN_PODS_PATH) else DONE


def marking(manifest: PodObject, mark: str | None) -> list[Json]:
    labels = manifest.metadata.labels
    if labels.get(keys.REVIEW) == mark:
        return []
    if mark is None:
        return [{"op": "remove", "path": _PATH}]
    if labels:
        return [{"op": "add", "path": _PATH, "value": mark}]
    return [{"op": "add", "path": "/metadata/labels", "value": {keys.REVIEW: mark}}]
