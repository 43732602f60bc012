"""Writes that another replica may make at the same moment."""

from collections.abc import Awaitable

from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError, tolerating
from quotagate.kube.objects import Json
from quotagate.kube.resources import NAMESPACES, Resource


async def unless_conflict(write: Awaitable[object]) -> bool:
    """False if somebody else wrote first."""
    with tolerating(409):
        await write
        return True
    return False


async def create_if_absent(client: Client, resource: Resource, body: Json) -> bool:
    """Its namespace too, so the right to create one is needed only where it is missing."""
    try:
        return await unless_conflict(client.create(resource, body))
    except ApiError as error:
        if error.status != 404 or not error.message.startswith("namespaces "):
            raise
    namespace = {"metadata": {"name": body["metadata"]["namespace"]}}
    await unless_conflict(client.create(NAMESPACES, namespace))
    return await unless_conflict(client.create(resource, body))
