"""Undoes what a reclaim has begun on owners and pods. Both a leader and `uninstall` do this."""

from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from quotagate.kube.client import Client, Patch
from quotagate.kube.errors import ApiError
from quotagate.kube.objects import Json
from quotagate.kube.resources import PODS, Resource
from quotagate.manifests import keys
from quotagate.manifests.objects import Metadata
from quotagate.workloads.model import Kind
from quotagate.workloads.suspension import MANAGER, resuming, tracking

_MOST_CONFLICTS = 10


class _Listed(msgspec.Struct, gc=False):
    metadata: Metadata


async def rewrite(
    client: Client,
    resource: Resource,
    name: str,
    namespace: str,
    patch_for: Callable[[Json], Json | None],
) -> bool:
    """Patches the object as it stands now. False if it is gone, or needs no patch."""
    for tries_left in reversed(range(_MOST_CONFLICTS)):
        stored = await client.find(resource, name, namespace)
        if stored is None or (patch := patch_for(stored)) is None:
            break
        try:
            await client.request(
                "PATCH",
                resource.path(name, namespace),
                patch,
                query={"fieldManager": MANAGER},
                content_type=Patch.MERGE.value,
            )
            return True
        except ApiError as error:
            if error.status not in (404, 409) or not tries_left:
                raise
    return False


async def resume_all(client: Client, kinds: Iterable[Kind]) -> tuple[list[str], ApiError | None]:
    """The owners that had our mark, and why one still has it."""
    resumed, refusal = [], None
    for kind in kinds:
        if not (path := kind.suspend):
            continue
        for each in await _annotated(client, kind.resource, {keys.SUSPENDED}):
            where = (kind.resource, each.name, each.namespace)
            try:
                if await rewrite(client, *where, partial(resuming, path=path)):
                    resumed.append(f"{kind.resource.kind} {each.namespace}/{each.name}")
            except ApiError as error:
                refusal = error
    return resumed, refusal


async def spare_victims(client: Client) -> ApiError | None:
    """Withdraws eviction notices and puts back Jobs' finalizers. Returns why a pod was left out."""
    refusal = None
    for pod in await _annotated(client, PODS, {keys.EVICT_AT, keys.UNTRACKED}):
        if pod.deletion_timestamp is None:
            patch = tracking(pod.uid)
            if keys.UNTRACKED not in pod.annotations:
                del patch["metadata"]["finalizers"]
            patch["metadata"]["annotations"][keys.EVICT_AT] = None
            try:
                await client.patch(PODS, pod.name, pod.namespace, patch, Patch.STRATEGIC)
            except ApiError as error:
                if await _is_staying(client, pod):
                    refusal = error
    return refusal


async def _is_staying(client: Client, pod: Metadata) -> bool:
    """A pod that was deleted or replaced since the list refuses the patch, and needs none."""
    stored = await client.find(PODS, pod.name, pod.namespace)
    now = stored["metadata"] if stored else {}
    return now.get("uid") == pod.uid and "deletionTimestamp" not in now


async def _annotated(client: Client, resource: Resource, wanted: set[str]) -> list[Metadata]:
    try:
        return [
            item.metadata
            async for batch in client.batches(resource, _Listed)
            for item in batch.items
            if not wanted.isdisjoint(item.metadata.annotations)
        ]
    except ApiError as error:
        # What we may not list, we cannot have suspended.
        if error.status not in (403, 404):
            raise
        return []
