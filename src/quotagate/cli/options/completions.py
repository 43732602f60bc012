"""The names that a Tab looks up in the cluster."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

import click

from quotagate.kube.credentials import context_names
from quotagate.kube.errors import KubeError
from quotagate.kube.impersonation import Impersonation
from quotagate.kube.resources import ELASTIC_QUOTAS, JOBS, NAMESPACES, POD_GROUPS, PODS, Resource

_PATIENCE_SECONDS = 5
_SUBJECTS = {"pod": PODS, "job": JOBS, "gang": POD_GROUPS, "quota": ELASTIC_QUOTAS}


def contexts(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    try:
        return _starting(incomplete, context_names(ctx.params.get("kubeconfig")))
    except KubeError:
        return []


def namespaces(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    return _starting(incomplete, _names(ctx, NAMESPACES))


def quota_names(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    return _starting(incomplete, _names(ctx, ELASTIC_QUOTAS))


def subjects(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    """What `explain` takes: POD, KIND/NAME or KIND NAME."""
    kind, slash, _name = incomplete.partition("/")
    before = ctx.params.get("subject") or ()
    if before:
        resource = _resource_of(before[0]) if len(before) == 1 else None
        return _starting(incomplete, _names(ctx, resource) if resource else ())
    if slash and (resource := _resource_of(kind)):
        return _starting(incomplete, (f"{kind}/{name}" for name in _names(ctx, resource)))
    return _starting(incomplete, [*_SUBJECTS, *_names(ctx, PODS)])


def _resource_of(word: str) -> Resource | None:
    from quotagate.workloads.kinds.table import Kinds

    return _SUBJECTS.get(word) or next((kind.resource for kind in Kinds().named(word)), None)


def _starting(incomplete: str, names: Iterable[str]) -> list[str]:
    return sorted(name for name in set(names) if name.startswith(incomplete))


def _names(ctx: click.Context, resource: Resource) -> list[str]:
    """A Tab never prints an error, and never hangs."""
    from quotagate.kube.client import connect

    given = ctx.params
    acting_as = Impersonation(
        given.get("as_user"), given.get("as_group") or (), given.get("as_uid")
    )

    async def look_up() -> list[str]:
        async with connect(given.get("kubeconfig"), given.get("context"), acting_as) as client:
            everywhere = resource in (NAMESPACES, ELASTIC_QUOTAS)
            namespace = "" if everywhere else given.get("namespace") or client.namespace
            items = replace(client, attempts=1).items(resource, namespace)
            return [each["metadata"]["name"] async for each in items]

    try:
        return asyncio.run(asyncio.wait_for(look_up(), _PATIENCE_SECONDS))
    except (KubeError, TimeoutError):
        return []
