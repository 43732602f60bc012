"""`quotagate uninstall`."""

import asyncio
import sys

import click

from quotagate.cli.errors import Failure, reporting
from quotagate.cli.options.cluster import impersonation_options, stated_home
from quotagate.cli.options.settings import with_settings
from quotagate.cli.render.output import warn
from quotagate.common.errors import InputError
from quotagate.common.units import counted
from quotagate.history.store import HistoryArchive
from quotagate.kube.client import Client, connect
from quotagate.kube.errors import KubeError
from quotagate.kube.impersonation import Impersonation
from quotagate.kube.resources import CONFIG_MAPS, SERVICE_ACCOUNTS
from quotagate.service import settings as own
from quotagate.service.controllers.tenants.copies import erase_copies
from quotagate.service.install import leftovers
from quotagate.service.install.removal import remove_everything
from quotagate.service.install.switch import switch_off, switch_on_command
from quotagate.settings import published
from quotagate.settings.decisions import WORKLOAD_KINDS
from quotagate.settings.model import Values
from quotagate.usage.store import Archive
from quotagate.workloads.kinds.table import Kinds


@click.command("uninstall")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option("--delete-usage", is_flag=True, help="Delete usage and history too, permanently.")
@click.option(
    "--leave-with",
    metavar="SERVICE_ACCOUNT",
    help="Delete the lease, certificate, settings and off switch when this account is deleted.",
)
@impersonation_options
@with_settings(own.CLUSTER_SETTINGS)
def command(
    settings: Values,
    acting_as: Impersonation,
    yes: bool,
    delete_usage: bool,
    leave_with: str | None,
) -> None:
    """Remove the admission configuration and then every gate, so that all waiting pods start.

    Quotas, their CRDs, usage and history stay. A replica that is running, or starts later,
    stays switched off until the ConfigMap quotagate-off is deleted from its namespace.
    """
    with reporting(KubeError):
        asyncio.run(_uninstall(settings, acting_as, yes, delete_usage, leave_with))


async def _uninstall(
    settings: Values,
    acting_as: Impersonation,
    confirmed: bool,
    delete_usage: bool,
    owner: str | None,
) -> None:
    kubeconfig, context = settings[own.KUBECONFIG] or None, settings[own.CONTEXT] or None
    async with connect(kubeconfig, context, acting_as) as client:
        stated = None if own.NAMESPACE in settings else await stated_home(client)
        namespace = stated or settings[own.NAMESPACE]
        account = await client.get(SERVICE_ACCOUNTS, owner, namespace) if owner else None
        if not confirmed:
            _confirm(client.server)
        marked = await switch_off(client, namespace)
        removed = await remove_everything(client, await _owner_kinds(client, namespace))
        if copies := await erase_copies(client):
            removed.objects.append(f"the tenants' copies of their figures ({copies} ConfigMaps)")
        if account:
            await leftovers.leave_with(client, account)
        if delete_usage:
            for kind in (Archive, HistoryArchive):
                count = await kind(client, namespace, warn).erase()
                removed.objects.append(f"the {kind.series.noun} records ({count} ConfigMaps)")
    for name in removed.objects:
        click.echo(f"Removed {name}")
    for name in removed.resumed:
        click.echo(f"Resumed {name}")
    click.echo(f"Ungated {counted(removed.gates, 'waiting pod')}")
    if marked:
        click.echo(f"Quotas are kept. To switch on again: {switch_on_command(namespace)}", err=True)


async def _owner_kinds(client: Client, namespace: str) -> Kinds:
    """With the rows that an admin gave to `serve`."""
    if stored := await client.find(CONFIG_MAPS, published.CONFIG_MAP, namespace):
        try:
            values = published.under(Values(), stored.get("data", {}), lambda _: None)
            return Kinds(values[WORKLOAD_KINDS])
        except InputError as error:
            warn(f"ConfigMap {published.CONFIG_MAP}: {error}; only built-in kinds are resumed")
    return Kinds()


def _confirm(server: str) -> None:
    if not sys.stdin.isatty():
        raise Failure(f"this stops enforcing quotas on {server}: add --yes to confirm")
    click.confirm(f"Stop enforcing quotas on {server}?", abort=True, err=True)
