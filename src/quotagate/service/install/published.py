"""Keeps our settings in a ConfigMap, so that `tree`, `explain` and `plan` decide as we do."""

import asyncio

from quotagate.api.own_objects import own_metadata
from quotagate.kube.client import Client
from quotagate.kube.resources import CONFIG_MAPS
from quotagate.service.tasks import persist
from quotagate.settings.model import Values
from quotagate.settings.published import CONFIG_MAP, to_data

_CHECK_SECONDS = 60


async def keep_settings_published(client: Client, namespace: str, settings: Values) -> None:
    data = to_data(settings)

    async def publish() -> None:
        stored = await client.find(CONFIG_MAPS, CONFIG_MAP, namespace)
        if stored is None or stored.get("data") != data:
            metadata = own_metadata(CONFIG_MAP, namespace)
            await client.apply(CONFIG_MAPS, {"metadata": metadata, "data": data})

    while True:
        await persist(f"publish the settings in the ConfigMap {CONFIG_MAP}", publish)
        await asyncio.sleep(_CHECK_SECONDS)
