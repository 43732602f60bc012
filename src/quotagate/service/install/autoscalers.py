"""Takes back what we have told autoscalers. Both a leader and `uninstall` do this."""

from collections.abc import Container

from quotagate.api import keys
from quotagate.api.autoscalers.provisioning import PREFIX
from quotagate.api.autoscalers.scale_down import unmarking
from quotagate.api.own_objects import OURS
from quotagate.kube.client import Client
from quotagate.kube.conflicts import rewrite
from quotagate.kube.errors import tolerating
from quotagate.kube.resources import NODES, POD_TEMPLATES, PROVISIONING_REQUESTS
from quotagate.service.install.resumption import annotated


async def marked_nodes(client: Client) -> list[str]:
    return [each.name for each in await annotated(client, NODES, {keys.KEPT})]


async def unmark_nodes(client: Client) -> list[str]:
    names = await marked_nodes(client)
    return [
        f"the mark against scale-down on node {name}"
        for name in names
        if await rewrite(client, NODES, name, "", unmarking)
    ]


async def remove_requests(client: Client, wanted: Container[str] = ()) -> list[str]:
    """With their PodTemplates, but for those that are wanted, by `namespace/name`."""
    removed = []
    for resource in (PROVISIONING_REQUESTS, POD_TEMPLATES):
        found = []
        # What we may not list, we cannot have made.
        with tolerating(403, 404):
            found = [each["metadata"] async for each in client.items(resource, labels=OURS)]
        for name, namespace in ((each["name"], each["namespace"]) for each in found):
            request = name.rpartition("-")[0] if resource is POD_TEMPLATES else name
            is_stale = name.startswith(PREFIX) and f"{namespace}/{request}" not in wanted
            if is_stale and await client.delete(resource, name, namespace):
                removed.append(f"{resource.kind} {namespace}/{name}")
    return removed
