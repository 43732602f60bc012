"""What the user may see of a cluster, and the settings that `serve` runs it with."""

from typing import NamedTuple

from quotagate.cli.cluster import Target
from quotagate.cli.output import warn
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.kube.resources import CONFIG_MAPS, DISRUPTION_BUDGETS, POD_GROUPS
from quotagate.manifests.errors import InputError
from quotagate.planning.live import Reach, find_reach
from quotagate.settings import published
from quotagate.settings.model import Values


class Access(NamedTuple):
    namespace: str
    reach: Reach
    settings: Values


async def find_access(client: Client, target: Target, own: Values) -> Access:
    namespace = target.namespace or client.namespace
    reach = await find_reach(client, namespace)
    if not reach.is_whole:
        return Access(namespace, reach, own)
    for resource in (POD_GROUPS, DISRUPTION_BUDGETS):
        if resource in reach.forbidden:
            warn(f"you may not list {resource} in all namespaces, so they are left out")
    return Access(namespace, reach, await _settings(client, await target.home(client), own))


async def _settings(client: Client, home: str, own: Values) -> Values:
    try:
        stored = await client.get(CONFIG_MAPS, published.CONFIG_MAP, home)
        return published.under(own, stored.get("data", {}), warn)
    except (ApiError, InputError) as error:
        warn(
            f"serve's settings cannot be read from the ConfigMap {home}/{published.CONFIG_MAP}, "
            f"so your flags and the defaults are used: {error}"
        )
        return own
