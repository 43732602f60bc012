"""Whether a label or annotation came from somebody's file, or was filled in on the way."""

from quotagate.api import keys
from quotagate.api.objects import Json

# The leader corrects a tree-id that was filled in, and that makes it no more stated than before.
_OUR_CORRECTION = ("quotagate", keys.TREE_ID)


def is_stated(metadata: Json, field: str, key: str) -> bool:
    """The API server notes in managedFields what each client sent, and nothing that webhooks add.

    Where there is no such record, whatever is there counts as stated.
    """
    if key not in (metadata.get(field) or {}):
        return False
    # A client-side apply leaves out a value that is stored already.
    if f'"{key}"' in (metadata.get("annotations") or {}).get(keys.LAST_APPLIED, ""):
        return True
    try:
        return not (managers := metadata.get("managedFields")) or any(
            f"f:{key}" in each.get("fieldsV1", {}).get("f:metadata", {}).get(f"f:{field}", ())
            for each in managers
            if (each.get("manager"), key) != _OUR_CORRECTION
        )
    except (AttributeError, TypeError):
        # Only a file can have managedFields of another shape.
        return True
