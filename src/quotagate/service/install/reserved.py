"""The reserved quotas."""

import asyncio
from collections.abc import Sequence
from functools import partial

from quotagate.kube.client import Client
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS
from quotagate.service.informers.quotas import QuotaFeed
from quotagate.service.install.creation import create_if_absent
from quotagate.service.tasks import persist


async def keep_reserved_quotas(client: Client, feed: QuotaFeed, manifests: Sequence[Json]) -> None:
    async def create(manifest: Json) -> None:
        if feed.current and feed.served and not feed.index.get(manifest["metadata"]["name"]):
            await create_if_absent(client, ELASTIC_QUOTAS, manifest)

    while True:
        await asyncio.gather(
            *(persist("create a reserved quota", partial(create, each)) for each in manifests)
        )
        await asyncio.sleep(0.5)
