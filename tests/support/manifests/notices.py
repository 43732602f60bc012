"""A volume that shows a container its eviction notice."""

from quotagate.api.keys import EVICT_AT


def files(field):
    return {"downwardAPI": {"items": [{"path": "file", "fieldRef": {"fieldPath": field}}]}}


NOTICE = files(f"metadata.annotations['{EVICT_AT}']")
