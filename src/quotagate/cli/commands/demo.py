"""`quotagate demo`."""

import asyncio
import sys
import textwrap
from collections import Counter

import click

from quotagate.cli.commands.sandbox import running_sandbox
from quotagate.cli.errors import reporting
from quotagate.cli.render.output import safe
from quotagate.cli.render.terminal import width
from quotagate.cli.render.tree import render_bars
from quotagate.engine.model.objects import Pod, Stage
from quotagate.kube.client import Client, connect
from quotagate.kube.credentials import Credentials
from quotagate.kube.errors import KubeError
from quotagate.sandbox.demo import objects
from quotagate.sandbox.demo.checks import Statement, WrongOutcome
from quotagate.sandbox.demo.steps import STEPS, Did, Saw, Step, StepDone, play
from quotagate.sandbox.plane import Options
from quotagate.settings.model import Values
from quotagate.state.cluster import state_for
from quotagate.state.lists.lister import Lister
from quotagate.state.lists.listing import fill
from quotagate.state.lists.reach import find_reach
from quotagate.status.tree import tree_of_quotas

_READING_SECONDS = 3
_WIDEST = 100
_COLOURS = dict(zip(objects.MINS, ("yellow", "magenta", "cyan"), strict=True))
_NEXT = """\
Every outcome was as promised. Next:

  quotagate sandbox --nodes 4 --gpus 2   a cluster like this one, for your own kubectl
  quotagate plan examples/lab            the same decisions from files, with no cluster"""


@click.command("demo")
def command() -> None:
    """Watch teams borrow and reclaim on a real local cluster, in under a minute.

    The first run downloads Kubernetes. It exits 1 if any outcome is not as promised.
    """
    click.echo("Starting etcd, kube-apiserver, kube-scheduler and quotagate on loopback", err=True)
    try:
        with running_sandbox(Options()) as plane, reporting(KubeError):
            plane.serve("--reclaim-delay", "2s")
            _say(
                f"This is a real Kubernetes {plane.binaries.version} control plane with simulated "
                "nodes. Every outcome below is read back from its API server."
            )
            asyncio.run(_narrate(plane.credentials))
    except WrongOutcome as error:
        raise click.ClickException(f"the outcome is wrong: {safe(str(error))}") from error
    click.echo(f"\n{_NEXT}")


async def _narrate(credentials: Credentials) -> None:
    number = 0
    async with connect(source=credentials) as client:
        async for beat in play(client):
            match beat:
                case Step(title, introduction):
                    number += 1
                    rule = f"━━ {number}/{len(STEPS)}  {title} ".ljust(min(width(), _WIDEST), "━")
                    click.secho(f"\n{rule}\n", bold=True)
                    _say(introduction, "  ")
                    click.echo()
                case Did(text):
                    _say(text, "  + ", "blue")
                case Saw(text):
                    _say(text, "  ✓ ", "green")
                case Statement(pod, reason, message):
                    _say(f"{pod}: {reason}", "    │ ", "bright_black")
                    _say(message, "    │   ", "bright_black", again=True)
                case StepDone():
                    click.echo(f"\n{await _picture(client)}")
                    if sys.stdout.isatty() and number < len(STEPS):
                        await asyncio.sleep(_READING_SECONDS)


def _say(text: str, mark: str = "", colour: str | None = None, *, again: bool = False) -> None:
    """`again` repeats the mark on every line."""
    lines = textwrap.wrap(safe(text), min(width(), _WIDEST) - len(mark), break_on_hyphens=False)
    for index, line in enumerate(lines):
        click.echo(click.style(mark if again or not index else " " * len(mark), fg=colour) + line)


async def _picture(client: Client) -> str:
    state = state_for(Values())
    fill(state, await Lister(client, await find_reach(client, client.namespace), state).list())
    engine = state.engine
    pods = sorted(engine.pods(), key=lambda pod: pod.namespace)
    waiting = Counter(pod.namespace for pod in pods if pod.stage is Stage.GATED)
    tree = render_bars(tree_of_quotas(state), list(objects.NODE_SIZE), waiting)
    nodes = [_node(node.name, pods) for node in sorted(engine.nodes, key=lambda node: node.name)]
    key = "  ".join(f"{_cell(team)} {team}" for team in objects.MINS)
    return "\n".join([tree, "", *nodes, "", f"{key}  · free"])


def _node(name: str, pods: list[Pod]) -> str:
    """One letter for each CPU and GPU: that of the team which holds it."""
    parts = [name]
    for title, (resource, size) in zip(("CPUs", "GPUs"), objects.NODE_SIZE.items(), strict=True):
        unit = 1000 if resource == "cpu" else 1
        held = [
            _cell(pod.namespace)
            for pod in pods
            if pod.node == name and pod.stage is Stage.RUNNING
            for _ in range(int(pod.requests.get(resource, 0) // unit))
        ]
        parts.append(" ".join([title, *held, *"·" * (int(size // unit) - len(held))]))
    return "   ".join(parts)


def _cell(team: str) -> str:
    return click.style(team[0].upper(), fg=_COLOURS[team], bold=True)
