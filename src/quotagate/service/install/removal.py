"""Takes all that holds a pod out of the cluster, for the off switch and for `uninstall`."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.objects import PodObject
from quotagate.api.own_objects import OURS
from quotagate.api.pods.admission_annotation import ungating_patch
from quotagate.kube import resources as kinds
from quotagate.kube.client import Client, Patch
from quotagate.kube.errors import ApiError
from quotagate.service.install.autoscalers import remove_requests, unmark_nodes
from quotagate.service.install.resumption import resume_all, spare_victims
from quotagate.workloads.model import Kind

_ADMISSION_KINDS = (
    kinds.MUTATING_WEBHOOKS,
    kinds.VALIDATING_WEBHOOKS,
    kinds.ADMISSION_POLICY_BINDINGS,
    kinds.ADMISSION_POLICIES,
)
# The API server reloads its admission policies once a second, and creates are still in flight.
_LAPSE_SECONDS = 1.2
_MOST_SWEEPS = 25


class Removed(NamedTuple):
    objects: list[str]
    gates: int
    # The owners that were suspended by us.
    resumed: list[str]


async def remove_everything(client: Client, owner_kinds: Iterable[Kind]) -> Removed:
    """The admission configuration, and then every gate, until a sweep finds none, and our marks."""
    objects = await remove_admission(client)
    gates, _ = await _sweep(client)
    for _ in range(_MOST_SWEEPS):
        await asyncio.sleep(_LAPSE_SECONDS)
        objects += await remove_admission(client)
        more, refusal = await _sweep(client)
        gates += more
        if not more and not refusal:
            break
    resumed, stuck = await resume_all(client, owner_kinds)
    not_spared = await spare_victims(client)
    objects += [*await remove_requests(client), *await unmark_nodes(client)]
    if refusal := refusal or stuck or not_spared:
        raise refusal
    return Removed(objects, gates, resumed)


async def remove_admission(client: Client) -> list[str]:
    removed = []
    for resource in _ADMISSION_KINDS:
        names = [each["metadata"]["name"] async for each in client.items(resource, labels=OURS)]
        removed += [f"{resource.kind} {n}" for n in names if await client.delete(resource, n)]
    return removed


async def _sweep(client: Client) -> tuple[int, ApiError | None]:
    """How many pods were freed, and why one was not."""
    freed, refusal = 0, None
    async for batch in client.batches(kinds.PODS, PodObject, fields="spec.nodeName="):
        gated = [
            p for p in batch.items if any(g.name == keys.GATE for g in p.spec.scheduling_gates)
        ]
        for error in await asyncio.gather(*(_free(client, pod) for pod in gated)):
            freed += error is None
            refusal = error or refusal
    return freed, refusal


async def _free(client: Client, pod: PodObject) -> ApiError | None:
    where = (kinds.PODS, pod.metadata.name, pod.metadata.namespace)
    try:
        await client.patch(*where, ungating_patch(pod.metadata.uid), Patch.STRATEGIC)
    except ApiError as error:
        return None if error.status == 404 else error
    if pod.condition(keys.ADMITTED_CONDITION):
        patch = {
            "metadata": {"annotations": {keys.OUTLOOK: None}},
            "status": {"conditions": [{"$patch": "delete", "type": keys.ADMITTED_CONDITION}]},
        }
        with suppress(ApiError):
            await client.patch(*where, patch, Patch.STRATEGIC, subresource="status")
    return None
