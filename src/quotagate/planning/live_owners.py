"""Widening a reach to the owners of pods, and to the objects that declare their gangs."""

import asyncio

from quotagate.kube.client import Client
from quotagate.kube.resources import Resource
from quotagate.state.listing import Reach, try_listing
from quotagate.workloads import groups
from quotagate.workloads.kinds.table import Kinds

_DECLARATIONS = (*groups.FOREIGN_POD_GROUPS, *groups.TOPOLOGIES)


async def with_owners(client: Client, reach: Reach, kinds: Kinds, namespace: str) -> Reach:
    """Each kind in all namespaces, or else in this one, or else not at all."""

    async def scope_of(resource: Resource) -> str | None:
        for scope in ("", namespace) if reach.is_whole else (namespace,):
            if (status := await try_listing(client, resource, scope)) != 403:
                return scope if status == 200 else None
            if not scope:
                forbidden.append(resource)
        return None

    forbidden = list(reach.forbidden)
    wanted = [*(each.resource for each in kinds), *_DECLARATIONS]
    answers = zip(wanted, await asyncio.gather(*map(scope_of, wanted)), strict=True)
    scopes = {resource: scope for resource, scope in answers if scope is not None}
    # Of two PodGroups of one name the later counts.
    return Reach(scopes | reach.scopes, forbidden)
