"""The off switch: while the ConfigMap `quotagate-off` exists, nothing is installed or held."""

import logging

from quotagate.api.own_objects import OFF_MARKER, own_metadata
from quotagate.common.listeners import Listeners
from quotagate.kube import resources as kinds
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.kube.objects import Json
from quotagate.kube.watcher import Applied, Event, RelistDone, RelistStarted, Watcher

log = logging.getLogger(__name__)


def switch_on_command(namespace: str) -> str:
    return f"kubectl -n {namespace} delete configmap {OFF_MARKER}"


class Switch:
    def __init__(self, client: Client, namespace: str) -> None:
        self.namespace = namespace
        self.off = False
        self.listeners: Listeners[[]] = Listeners()
        self.watcher = Watcher(
            client,
            kinds.CONFIG_MAPS,
            Json,
            self._notice,
            namespace=namespace,
            fields=f"metadata.name={OFF_MARKER}",
        )
        self._listed = False

    def _notice(self, event: Event[Json]) -> None:
        self._listed = isinstance(event, Applied) or (
            self._listed and isinstance(event, RelistDone)
        )
        if isinstance(event, RelistStarted) or self._listed == self.off:
            return
        self.off = self._listed
        if self.off:
            log.warning("switched off; to switch on: %s", switch_on_command(self.namespace))
        else:
            log.info("switched on")
        self.listeners.tell()


async def is_switched_off(client: Client, namespace: str) -> bool:
    return await client.find(kinds.CONFIG_MAPS, OFF_MARKER, namespace) is not None


async def switch_off(client: Client, namespace: str) -> bool:
    """False if there is no such namespace, or it is going, so that nothing there can run."""
    try:
        await client.create(kinds.CONFIG_MAPS, {"metadata": own_metadata(OFF_MARKER, namespace)})
    except ApiError as error:
        if error.status == 404 or "being terminated" in error.message:
            return False
        if error.status != 409:
            raise
    return True
