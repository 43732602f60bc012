"""Undoes what a reclaim or a stop has left on owners and pods, for a leader or `uninstall`."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import starmap

import msgspec

from quotagate.api import keys
from quotagate.api.objects import Metadata
from quotagate.common.errors import InputError
from quotagate.kube.client import Client, Patch
from quotagate.kube.conflicts import rewrite
from quotagate.kube.errors import ApiError, tolerating
from quotagate.kube.resources import DEPLOYMENTS, PODS, Resource
from quotagate.workloads.fields import Tree
from quotagate.workloads.model import Kind, Resume
from quotagate.workloads.progress import says_ended, says_suspended
from quotagate.workloads.resumption import Countdown, Remains
from quotagate.workloads.stops import unmarking
from quotagate.workloads.suspension import (
    is_suspended,
    mark_of,
    noting_refusal,
    resuming,
    tracking,
)
from quotagate.workloads.targets import PLAIN_OWNERS

log = logging.getLogger(__name__)

_POLL_SECONDS = 1


class _Listed(msgspec.Struct, gc=False):
    metadata: Metadata


async def resume_all(client: Client, kinds: Iterable[Kind]) -> tuple[list[str], ApiError | None]:
    """The owners that had our mark, and why one still has it."""
    resumed: list[str] = []
    refusals: list[ApiError] = []

    async def resume(kind: Kind, owner: Metadata) -> None:
        where = (kind.resource, owner.name, owner.namespace)
        title = f"{kind.resource.kind} {owner.namespace}/{owner.name}"
        try:
            if keys.CANNOT_SUSPEND in owner.annotations:
                await rewrite(client, *where, lambda _: noting_refusal(owner.uid, None))
            if kind.resume is not Resume.ONCE_PODS_ARE_STOPPING:
                await _wait_for_pods(client, kind, owner, title)
            if await rewrite(client, *where, partial(resuming, path=kind.suspend or "")):
                resumed.append(title)
        except ApiError as error:
            refusals.append(error)

    async def end_stops(resource: Resource) -> None:
        try:
            for owner in await annotated(client, resource, {keys.STOPPED}):
                await rewrite(client, resource, owner.name, owner.namespace, unmarking)
                # The ReplicaSets of a Deployment only have copies.
                if not any(each.kind == DEPLOYMENTS.kind for each in owner.owner_references):
                    resumed.append(f"{resource.kind} {owner.namespace}/{owner.name}")
        except ApiError as error:
            refusals.append(error)

    kinds = list(kinds)
    # In turn, since a Deployment that still has its mark would copy it again.
    for resource in (*(kind.resource for kind in kinds), *PLAIN_OWNERS):
        await end_stops(resource)
    marks = {keys.SUSPENDED, keys.CANNOT_SUSPEND}
    found = [
        (kind, owner)
        for kind in kinds
        if kind.suspend
        for owner in await annotated(client, kind.resource, marks)
    ]
    # Together, so that one whose pods are slow to stop holds up no other.
    await asyncio.gather(*starmap(resume, found))
    return sorted(resumed), next(iter(refusals), None)


async def _wait_for_pods(client: Client, kind: Kind, owner: Metadata, title: str) -> None:
    countdown, has_said = Countdown(kind.resume, time.monotonic()), False
    while stored := await client.find(kind.resource, owner.name, owner.namespace):
        if mark_of(stored) is None or not is_suspended(stored, kind.suspend or ""):
            return
        deleted = [
            pod.metadata.deletion_timestamp is not None
            async for batch in client.batches(PODS, _Listed, owner.namespace)
            for pod in batch.items
            if any(each.uid == owner.uid for each in pod.metadata.owner_references)
        ]
        halted = ended = False
        with suppress(InputError):
            halted, ended = says_suspended(Tree(stored)), says_ended(Tree(stored))
        remains = Remains(not all(deleted), any(deleted), halted, ended)
        if countdown.is_over(remains, time.monotonic()):
            return
        if remains.stopping and not has_said:
            has_said = True
            log.warning("%s is resumed once its old pods have gone; waiting for that", title)
        await asyncio.sleep(_POLL_SECONDS)


async def spare_victims(client: Client) -> ApiError | None:
    """Withdraws eviction notices and puts back Jobs' finalizers. Returns why a pod was left out."""
    refusal = None
    for pod in await annotated(client, PODS, {keys.EVICT_AT, keys.UNTRACKED}):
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


async def annotated(client: Client, resource: Resource, wanted: set[str]) -> list[Metadata]:
    # What we may not list, we cannot have suspended.
    with tolerating(403, 404):
        return [
            item.metadata
            async for batch in client.batches(resource, _Listed)
            for item in batch.items
            if not wanted.isdisjoint(item.metadata.annotations)
        ]
    return []
