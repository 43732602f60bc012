"""Records on each DeviceClass its extendedResourceName, so that quotas hold if it loses that."""

import asyncio
from functools import partial

from quotagate.api.annotations import format_json
from quotagate.api.devices.naming import NAMES_ANNOTATION, ClassNames
from quotagate.kube.client import Client
from quotagate.kube.resources import DEVICE_CLASSES
from quotagate.service.tasks import persist

_REST_SECONDS = 1


async def record_class_names(client: Client, names: ClassNames) -> None:
    async def record(device_class: str) -> None:
        if device_class in names.unrecorded:
            annotations = {NAMES_ANNOTATION: format_json(names.history[device_class])}
            patch = {"metadata": {"annotations": annotations}}
            await client.patch(DEVICE_CLASSES, device_class, "", patch)

    while True:
        for name in sorted(names.unrecorded):
            await persist(f"annotate the DeviceClass {name}", partial(record, name))
        await asyncio.sleep(_REST_SECONDS)
