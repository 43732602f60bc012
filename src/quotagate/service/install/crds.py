"""Installing the CRDs."""

from quotagate.api.crds import DEFINITIONS
from quotagate.api.own_objects import is_ours
from quotagate.kube.client import Client
from quotagate.kube.objects import Json
from quotagate.kube.resources import (
    CRDS,
    Resource,
)
from quotagate.service.install.creation import create_if_absent


async def install_definition(client: Client, resource: Resource) -> None:
    """Create the CRD if it is absent and update it if it is ours. Anyone else's stays as it is."""
    stored = await client.find(CRDS, str(resource))
    if stored is None:
        await create_if_absent(client, CRDS, DEFINITIONS[resource])
    elif is_ours(stored):
        await client.apply(CRDS, DEFINITIONS[resource])


def is_established(stored: Json) -> bool:
    conditions = stored.get("status", {}).get("conditions") or []
    return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)
