"""Reading a cluster, as far as the user's rights go."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, NoReturn

from quotagate.common.errors import InputError
from quotagate.files.sources import Source
from quotagate.kube import resources as kinds
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.kube.objects import Json
from quotagate.kube.resources import Resource
from quotagate.kube.watcher import Applied, Deleted, Event, RelistDone, RelistStarted, Watcher
from quotagate.status import tenant

ORIGIN = "the cluster"

# Shares cannot be worked out without all of these.
_ESSENTIAL = (kinds.ELASTIC_QUOTAS, kinds.NODES, kinds.PODS)
# Of two PodGroups of one name the later counts, as in `serve`.
_OTHERS = (
    *(kinds.UPSTREAM_POD_GROUPS, kinds.POD_GROUPS, kinds.DISRUPTION_BUDGETS),
    *(kinds.QUOTA_PROFILES, kinds.FLAVORS, kinds.QUOTA_POLICIES, kinds.PRIORITY_CLASSES),
    *kinds.RELATED,
)
_FIELDS = {kinds.CONFIG_MAPS: f"metadata.name={tenant.CONFIG_MAP}"}
_LEAST_PAUSE_SECONDS = 0.5
# Showing a change may take a fifth of the time, however large the cluster is.
_REST_AFTER_SHOWING = 4
# Ages move on even if nothing changes.
_SHOW_AGAIN_SECONDS = 30


class Reach(NamedTuple):
    # The kinds to read, each with its namespace or "" for all.
    scopes: dict[Resource, str]
    # Those that may not be listed in all namespaces.
    forbidden: list[Resource]

    @property
    def is_whole(self) -> bool:
        return not any(resource in self.forbidden for resource in _ESSENTIAL)


async def find_reach(client: Client, namespace: str) -> Reach:
    """The whole cluster, or else the pods of one namespace, and what can be read of its quotas."""
    wanted = (*_ESSENTIAL, *_OTHERS)
    answers = await asyncio.gather(*(try_listing(client, resource, "") for resource in wanted))
    status = dict(zip(wanted, answers, strict=True))
    if status[kinds.ELASTIC_QUOTAS] == 404:
        raise InputError(f"{client.server} has no ElasticQuotas: is quotagate installed there?")
    if 403 in (status[kinds.RESOURCE_CLAIMS], status[kinds.CLAIM_TEMPLATES]):
        # With no classes, each pod that has claims is warned of, and not taken to lack them.
        status[kinds.DEVICE_CLASSES] = 403
    reach = Reach(
        {resource: "" for resource in wanted if status[resource] != 403},
        [
            resource
            for resource in wanted
            if status[resource] == 403 and resource not in kinds.RELATED
        ],
    )
    if reach.is_whole:
        return reach
    scopes = {kinds.PODS: namespace}
    for scope in ("", namespace):
        if await try_listing(client, kinds.ELASTIC_QUOTAS, scope) == 200:
            scopes.setdefault(kinds.ELASTIC_QUOTAS, scope)
    if await try_listing(client, kinds.CONFIG_MAPS, namespace) == 200:
        scopes[kinds.CONFIG_MAPS] = namespace
    return reach._replace(scopes=scopes)


async def try_listing(client: Client, resource: Resource, namespace: str) -> int:
    query = {"limit": "1", "fieldSelector": _FIELDS.get(resource, "")}
    try:
        await client.request("GET", resource.path(namespace=namespace), query=query)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return error.status
    return 200


async def read_cluster(client: Client, reach: Reach) -> list[Source]:
    async def read(resource: Resource, namespace: str) -> list[Source]:
        items = client.items(resource, namespace, fields=_FIELDS.get(resource, ""))
        try:
            return [_source(resource, item) async for item in items]
        except ApiError as error:
            if error.status != 404:
                raise
            return []

    lists = await asyncio.gather(*(read(*scope) for scope in reach.scopes.items()))
    return [source for each in lists for source in each]


def _source(resource: Resource, item: Json) -> Source:
    item["metadata"].pop("managedFields", None)
    return Source(ORIGIN, item | {"apiVersion": resource.api_version, "kind": resource.kind})


async def follow_cluster(
    client: Client, reach: Reach, show: Callable[[list[Source], str | None], None]
) -> NoReturn:
    """Calls `show` on each change, with the objects and why they may be stale, if they may."""
    mirror = _Mirror()
    watchers = [
        Watcher(
            client,
            resource,
            Json,
            partial(mirror.notice, resource),
            namespace=namespace,
            fields=_FIELDS.get(resource, ""),
        )
        for resource, namespace in reach.scopes.items()
    ]
    tasks = [asyncio.create_task(watcher.run()) for watcher in watchers]
    shown: tuple[int, str | None, float] | None = None
    try:
        while True:
            started = time.monotonic()
            trouble = next((str(watcher.error) for watcher in watchers if watcher.error), None)
            state = mirror.changes, trouble, started // _SHOW_AGAIN_SECONDS
            if (trouble or all(w.synced for w in watchers)) and shown != state:
                shown = state
                show([s for r in reach.scopes for s in mirror.known.get(r, {}).values()], trouble)
            rest = max(_LEAST_PAUSE_SECONDS, (time.monotonic() - started) * _REST_AFTER_SHOWING)
            for ended in (await asyncio.wait(tasks, timeout=rest))[0]:
                ended.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


class _Mirror:
    def __init__(self) -> None:
        self.known: dict[Resource, dict[str, Source]] = {}
        self.changes = 0
        self._relisted: dict[Resource, dict[str, Source]] = {}

    def notice(self, resource: Resource, event: Event[Json]) -> None:
        self.changes += 1
        current = self._relisted.get(resource, self.known.setdefault(resource, {}))
        match event:
            case RelistStarted():
                self._relisted[resource] = {}
            case RelistDone():
                self.known[resource] = self._relisted.pop(resource)
            case Applied(item):
                current[item["metadata"]["uid"]] = _source(resource, item)
            case Deleted(item):
                current.pop(item["metadata"]["uid"], None)
