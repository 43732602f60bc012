"""Writes that may meet somebody else's, at the same moment."""

from collections.abc import Awaitable, Callable

from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError, tolerating
from quotagate.kube.objects import Json
from quotagate.kube.resources import NAMESPACES, Resource

_MOST_CONFLICTS = 10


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


async def rewrite(
    client: Client,
    resource: Resource,
    name: str,
    namespace: str,
    patch_for: Callable[[Json], Json | None],
) -> Json | None:
    """Patches the object as it stands now. None if it is gone, or needs no patch."""
    for tries_left in reversed(range(_MOST_CONFLICTS)):
        stored = await client.find(resource, name, namespace)
        if stored is None or (patch := patch_for(stored)) is None:
            break
        try:
            return await client.patch(resource, name, namespace, patch)
        except ApiError as error:
            if error.status not in (404, 409) or not tries_left:
                raise
    return None
