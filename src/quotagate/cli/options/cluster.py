"""kubectl's options for reaching a cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from quotagate.api.own_objects import DEFAULT_NAMESPACE, HOME, WEBHOOK_CONFIGURATION
from quotagate.cli.errors import reporting
from quotagate.cli.options import completions
from quotagate.cli.options.settings import Callback
from quotagate.kube.errors import ApiError, KubeError
from quotagate.kube.impersonation import Impersonation
from quotagate.kube.resources import MUTATING_WEBHOOKS

# The HTTP client takes as long to import as all the rest, and `plan` on files has no use for it.
if TYPE_CHECKING:
    from quotagate.kube.client import Client

T = TypeVar("T")

all_namespaces_option = click.option(
    "-A",
    "--all-namespaces",
    is_flag=True,
    help="All that you may see, which is also what you get without -n.",
)


class Target(NamedTuple):
    kubeconfig: str | None
    context: str | None
    # None unless it was given: `client.namespace` is the context's.
    namespace: str | None
    quotagate_namespace: str | None
    acting_as: Impersonation

    def run(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        """A failure to reach or read the cluster becomes a message and exit status 2."""
        from quotagate.kube.client import connect

        async def connected() -> T:
            async with connect(self.kubeconfig, self.context, self.acting_as) as client:
                return await work(client)

        with reporting(KubeError):
            return asyncio.run(connected())

    async def home(self, client: "Client") -> str:
        """The namespace that `serve` runs in: as given, as it says itself, or the default."""
        if self.quotagate_namespace:
            return self.quotagate_namespace
        with suppress(ApiError):
            return await stated_home(client) or DEFAULT_NAMESPACE
        return DEFAULT_NAMESPACE


async def stated_home(client: "Client") -> str | None:
    """The namespace that the installed service says it uses."""
    stored = await client.find(MUTATING_WEBHOOKS, WEBHOOK_CONFIGURATION)
    return stored["metadata"].get("annotations", {}).get(HOME) if stored else None


def cluster_options(command: Callback) -> Callback:
    """Adds the options, and passes the command `target: Target`."""

    @click.option(
        "--kubeconfig", type=click.Path(), help="By default, the one that kubectl would use."
    )
    @click.option(
        "--context",
        metavar="NAME",
        help="The kubeconfig's context.",
        shell_complete=completions.contexts,
    )
    @click.option(
        "-n",
        "--namespace",
        metavar="NAME",
        help="The namespace to look in.",
        shell_complete=completions.namespaces,
    )
    @click.option(
        "--quotagate-namespace",
        metavar="NAME",
        envvar="QUOTAGATE_NAMESPACE",
        help=f"Where quotagate runs, if not in {DEFAULT_NAMESPACE} and you may not look that up.",
    )
    @impersonation_options
    @wraps(command)
    def run(**arguments: Any) -> Any:
        target = Target(*(arguments.pop(field) for field in Target._fields))
        return command(target=target, **arguments)

    return run


def impersonation_options(command: Callback) -> Callback:
    """Adds --as and its kin, and passes the command `acting_as: Impersonation`."""

    @click.option("--as", "as_user", metavar="USER", help="The user to impersonate.")
    @click.option("--as-group", metavar="GROUP", multiple=True, help="A group of that user.")
    @click.option("--as-uid", metavar="UID", help="That user's UID.")
    @wraps(command)
    def run(as_user: str, as_group: tuple[str, ...], as_uid: str, **arguments: Any) -> Any:
        return command(acting_as=Impersonation(as_user, as_group, as_uid), **arguments)

    return run
