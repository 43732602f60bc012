"""The usage records that the user may read: all of them, or one namespace's copy."""

from quotagate.api.own_objects import MY_USAGE
from quotagate.cli.errors import Failure
from quotagate.cli.options.cluster import Target
from quotagate.cli.render.output import warn
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.usage.size_limit import nearly_full
from quotagate.usage.store import Archive
from quotagate.usage.tenant_copy import DAYS, OwnUsage


async def open_usage(client: Client, target: Target) -> Archive | OwnUsage:
    home = await target.home(client)
    archive = Archive(client, home, warn, wary=True)
    try:
        is_recorded = await archive.load()
    except ApiError as error:
        if error.status != 403:
            raise
        return await _own_usage(client, target.namespace or client.namespace, home)
    if not is_recorded:
        raise Failure(f"no usage is recorded in namespace {home}: has quotagate serve run there?")
    if archive.damage:
        warn(f"{archive.damage}; the days were found by their parts")
    if warning := nearly_full(archive.index):
        warn(warning)
    return archive


async def _own_usage(client: Client, namespace: str, home: str) -> OwnUsage:
    own = await OwnUsage.find(client, namespace)
    if own is None:
        raise Failure(
            f"you may not read the usage records in namespace {home}, and namespace {namespace} "
            f"has no ConfigMap {MY_USAGE}. It gets one about a minute after it has a quota."
        )
    span = f"from {own.since} on" if own.since else f"for the last {DAYS} days at most"
    warn(f"this is namespace {namespace}'s copy: its own quotas, {span}")
    return own
