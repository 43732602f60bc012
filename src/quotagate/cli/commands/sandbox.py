"""`quotagate sandbox`."""

import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from quotagate.api.flavors.flavor import check_label
from quotagate.cli.browser import open_in_browser
from quotagate.cli.commands.dashboard import URL_VARIABLE
from quotagate.cli.errors import Failure
from quotagate.cli.render.output import safe
from quotagate.common.durations import parse_duration
from quotagate.common.quantities import parse_quantity
from quotagate.kube.resources import DEVICE_CLASSES, NODES, RESOURCE_SLICES
from quotagate.sandbox.autoscalers.running import SERVED
from quotagate.sandbox.autoscalers.start import instance_types, start_autoscaler
from quotagate.sandbox.binaries import VERSION_VARIABLE
from quotagate.sandbox.devices import DRIVER, MOST_DEVICES, class_manifest, slice_manifest
from quotagate.sandbox.nodes import (
    GPU,
    MIG_PROFILES,
    MODEL,
    RACK,
    cut_into,
    node_labels,
    node_manifest,
)
from quotagate.sandbox.plane import ControlPlane, Options, control_plane
from quotagate.sandbox.processes import SandboxError
from quotagate.settings.kinds import PAIRS, integer

_OWN_FLAGS = ("--kubeconfig", "--webhook-url", "--listen")
_MOST_NODES = 5000
_USUAL_GPUS = 8


def _quantity(_: click.Context, option: click.Parameter, text: str) -> str:
    try:
        if parse_quantity(text, str(option.name)) < 0:
            raise ValueError(f"{text} is negative")
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    return text


def _duration(_: click.Context, __: click.Parameter, text: str) -> str:
    try:
        parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    return text


def _models(_: click.Context, __: click.Parameter, text: str) -> dict[str, int]:
    try:
        models = {name: integer(1, _MOST_NODES).parse(n) for name, n in PAIRS.parse(text).items()}
        for name in models:
            check_label(MODEL, name)
    except ValueError as error:
        raise click.BadParameter(f"{error}; write such as H100=2,A100=4") from error
    if sum(models.values()) > _MOST_NODES:
        raise click.BadParameter(f"that is more than the limit of {_MOST_NODES} nodes")
    return models


@click.command("sandbox", context_settings={"show_default": True})
@click.option("--nodes", type=click.IntRange(0, _MOST_NODES), default=3, help="Simulated nodes.")
@click.option("--cpu", default="8", callback=_quantity, metavar="QUANTITY", help="For each node.")
@click.option(
    "--memory", default="32Gi", callback=_quantity, metavar="QUANTITY", help="For each node."
)
@click.option("--gpus", type=click.IntRange(0, 1024), default=0, help=f"{GPU} for each node.")
@click.option(
    "--models",
    callback=_models,
    default="",
    show_default=False,
    metavar="MODEL=NODES,...",
    help=f"In place of --nodes: so many nodes of each GPU model, as the label {MODEL}.",
)
@click.option(
    "--rack-size",
    type=click.IntRange(1),
    metavar="NODES",
    help=f"Put the nodes in racks of this many, as the label {RACK}.",
)
@click.option(
    "--dra",
    is_flag=True,
    help=f"Publish the GPUs as ResourceSlices of the DeviceClass {DRIVER}, which serves {GPU}.",
)
@click.option(
    "--mig",
    type=click.Choice(list(MIG_PROFILES)),
    help="Cut every GPU, as an A100 of 80 GB, into slices of this profile.",
)
@click.option(
    "--autoscaler",
    type=click.Choice(list(SERVED)),
    help="Run a stand-in that adds nodes for unschedulable pods, and removes empty ones.",
)
@click.option(
    "--max-nodes",
    type=click.IntRange(1, _MOST_NODES),
    default=8,
    help="With --autoscaler: how many nodes there may be, for each model.",
)
@click.option(
    "--node-delay",
    default="20s",
    callback=_duration,
    metavar="DURATION",
    help="With --autoscaler: how long a node takes to arrive.",
)
@click.option(
    "--kubernetes-version",
    envvar=VERSION_VARIABLE,
    show_envvar=True,
    default="latest",
    metavar="VERSION",
    help="1.30 or later, as MAJOR.MINOR or MAJOR.MINOR.PATCH.",
)
@click.option("--serve/--no-serve", default=True, help="Run quotagate in the cluster.")
@click.option("--open/--no-open", "show", default=True, help="Open the dashboard in a browser.")
@click.argument("serve_flags", nargs=-1, metavar="[-- SERVE_FLAG...]")
def command(
    nodes: int,
    cpu: str,
    memory: str,
    gpus: int,
    models: dict[str, int],
    rack_size: int | None,
    dra: bool,
    mig: str | None,
    autoscaler: str | None,
    max_nodes: int,
    node_delay: str,
    kubernetes_version: str,
    serve: bool,
    show: bool,
    serve_flags: tuple[str, ...],
) -> None:
    """Start a real local cluster with quotagate in it, until Ctrl-C.

    Pods are scheduled for real but run nothing. Flags after -- go to `quotagate serve`:

    \b
      quotagate sandbox --nodes 2 --gpus 8 -- --reclaim-delay 5s
    """
    if serve_flags and not serve:
        raise click.UsageError(f"--no-serve leaves nothing to take {shlex.join(serve_flags)}")
    for flag in serve_flags:
        if flag.partition("=")[0] in _OWN_FLAGS:
            raise click.UsageError(
                f"the sandbox sets {flag} itself: use --no-serve to run your own"
            )
    if models:
        source = click.get_current_context().get_parameter_source("nodes")
        if source is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError("--models says how many nodes there are: leave --nodes out")
        gpus = gpus or _USUAL_GPUS
    if dra and not 0 < gpus <= MOST_DEVICES:
        raise click.UsageError(f"--dra needs --gpus, from 1 to {MOST_DEVICES}")
    if mig and (dra or models):
        raise click.UsageError(
            "--mig makes A100s with a device plug-in: leave --dra and --models out"
        )
    if autoscaler and (dra or rack_size):
        raise click.UsageError("the stand-in autoscalers know neither --dra nor --rack-size")
    devices = {GPU: str(gpus)} if gpus and not dra else {}
    devices, card_labels = cut_into(mig, gpus or _USUAL_GPUS) if mig else (devices, {})
    resources = {"cpu": cpu, "memory": memory, **devices}
    click.echo("Starting the control plane", err=True)
    with suppress(KeyboardInterrupt), running_sandbox(Options(kubernetes_version)) as plane:
        if dra and plane.binaries.minor < 34:
            raise Failure(f"--dra needs Kubernetes 1.34 or later, not {plane.binaries.version}")
        if dra:
            plane.create(DEVICE_CLASSES, class_manifest(extended_resource=GPU))
        if autoscaler:
            types = instance_types(list(models), resources, card_labels, max_nodes)
            first_nodes = list(zip(types, models.values() or [nodes], strict=True))
            start_autoscaler(plane, autoscaler, first_nodes, node_delay)
        for index, labels in enumerate([] if autoscaler else node_labels(nodes, models, rack_size)):
            name = f"node-{index + 1}"
            plane.create(NODES, node_manifest(name, resources, labels | card_labels))
            if dra:
                model = {"model": labels[MODEL]} if MODEL in labels else {}
                plane.create(RESOURCE_SLICES, slice_manifest(name, gpus, model))
        dashboard = plane.serve(*serve_flags).url if serve else None
        _announce(plane, dashboard)
        if dashboard and show:
            open_in_browser(dashboard)
        while True:
            plane.supervisor.check()
            time.sleep(0.5)


@contextmanager
def running_sandbox(options: Options) -> Iterator[ControlPlane]:
    """A signal ends it as Ctrl-C does, and a failure ends the command with the log's tail."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with control_plane(options) as plane:
            yield plane
    except SandboxError as error:
        summary, *log = str(error).splitlines()
        for line in log:
            click.echo(safe(line), err=True)
        raise Failure(summary) from error


def _announce(plane: ControlPlane, dashboard: str | None) -> None:
    click.echo(f"Kubernetes {plane.binaries.version} is up. In another terminal:\n", err=True)
    click.echo(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
    click.echo(f"alias kubectl={shlex.quote(shlex.quote(str(plane.binaries['kubectl'])))}")
    if dashboard:
        click.echo(f"export {URL_VARIABLE}={dashboard}/")
        click.echo(f"# Dashboard: {dashboard}/")
    click.echo(f"\nLogs are in {plane.supervisor.directory}. Ctrl-C removes everything.", err=True)
