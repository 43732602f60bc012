"""`quotagate sandbox`."""

import shlex
import signal
import time
from contextlib import suppress

import click

from quotagate.kube.resources import NODES
from quotagate.sandbox.binaries import VERSION_VARIABLE
from quotagate.sandbox.errors import SandboxError
from quotagate.sandbox.nodes import GPU, node_manifest
from quotagate.sandbox.plane import ControlPlane, Options, control_plane


class _Failure(click.ClickException):
    exit_code = 2


@click.command("sandbox", context_settings={"show_default": True})
@click.option("--nodes", type=click.IntRange(0, 5000), default=3, help="Simulated nodes.")
@click.option("--cpu", default="8", metavar="QUANTITY", help="For each node.")
@click.option("--memory", default="32Gi", metavar="QUANTITY", help="For each node.")
@click.option("--gpus", type=click.IntRange(0, 1024), default=0, help=f"{GPU} for each node.")
@click.option(
    "--kubernetes-version",
    envvar=VERSION_VARIABLE,
    show_envvar=True,
    default="latest",
    metavar="VERSION",
    help="1.30 or later, as MAJOR.MINOR or MAJOR.MINOR.PATCH.",
)
@click.option("--serve/--no-serve", default=True, help="Run quotagate in the cluster.")
@click.argument("serve_flags", nargs=-1, metavar="[-- SERVE_FLAG...]")
def command(
    nodes: int,
    cpu: str,
    memory: str,
    gpus: int,
    kubernetes_version: str,
    serve: bool,
    serve_flags: tuple[str, ...],
) -> None:
    """Start a real local cluster with quotagate in it, until Ctrl-C.

    Pods are scheduled for real but run nothing. Flags after -- go to `quotagate serve`:

    \b
      quotagate sandbox --nodes 2 --gpus 8 -- --reclaim-delay 5s
    """
    if serve_flags and not serve:
        raise click.UsageError(f"--no-serve leaves nothing to take {shlex.join(serve_flags)}")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    resources = {"cpu": cpu, "memory": memory} | ({GPU: str(gpus)} if gpus else {})
    click.echo("Starting the control plane", err=True)
    try:
        with suppress(KeyboardInterrupt), control_plane(Options(kubernetes_version)) as plane:
            for index in range(nodes):
                plane.create(NODES, node_manifest(f"node-{index + 1}", resources))
            _announce(plane, plane.serve(*serve_flags).url if serve else None)
            while True:
                plane.supervisor.check()
                time.sleep(0.5)
    except SandboxError as error:
        raise _Failure(str(error)) from error


def _announce(plane: ControlPlane, dashboard: str | None) -> None:
    click.echo(f"Kubernetes {plane.binaries.version} is up. In another terminal:\n", err=True)
    click.echo(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
    click.echo(f"alias kubectl={shlex.quote(shlex.quote(str(plane.binaries['kubectl'])))}")
    if dashboard:
        click.echo(f"# Dashboard: {dashboard}/")
    click.echo(f"\nLogs are in {plane.supervisor.directory}. Ctrl-C removes everything.", err=True)
