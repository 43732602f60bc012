"""What replicas keep in their own namespace, and would put back for as long as they run."""

from quotagate.api.own_objects import AUTHORITY_SECRET, LEASE, OFF_MARKER
from quotagate.kube.client import Client
from quotagate.kube.errors import tolerating
from quotagate.kube.objects import Json
from quotagate.kube.resources import CONFIG_MAPS, LEASES, SECRETS
from quotagate.settings.published import CONFIG_MAP

_LEFTOVERS = (
    (LEASES, LEASE),
    (SECRETS, AUTHORITY_SECRET),
    (CONFIG_MAPS, CONFIG_MAP),
    (CONFIG_MAPS, OFF_MARKER),
)


async def leave_with(client: Client, account: Json) -> None:
    """Kubernetes deletes them after the ServiceAccount, when no replica can write any more."""
    metadata = account["metadata"]
    owner = {"apiVersion": "v1", "kind": "ServiceAccount"}
    owner |= {"name": metadata["name"], "uid": metadata["uid"]}
    for resource, name in _LEFTOVERS:
        with tolerating(404):
            patch = {"metadata": {"ownerReferences": [owner]}}
            await client.patch(resource, name, metadata["namespace"], patch)
