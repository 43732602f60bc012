"""The reserved quotas."""

import asyncio
from collections.abc import Sequence
from functools import partial

from quotagate.kube.client import Client
from quotagate.kube.conflicts import create_if_absent
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import persist


async def keep_reserved_quotas(client: Client, state: LiveState, manifests: Sequence[Json]) -> None:
    async def create(manifest: Json) -> None:
        informer, name = state.quota_informer, manifest["metadata"]["name"]
        if informer.current and informer.served and not state.quotas.get(name):
            await create_if_absent(client, ELASTIC_QUOTAS, manifest)

    while True:
        await asyncio.gather(
            *(persist("create a reserved quota", partial(create, each)) for each in manifests)
        )
        await asyncio.sleep(0.5)
