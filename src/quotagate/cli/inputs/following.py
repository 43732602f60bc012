"""Showing something about files or a cluster once, or again at each change."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import click

from quotagate.api.objects import Json
from quotagate.cli.evidence import evidence_of, warn_of_partial_view
from quotagate.cli.inputs.access import Access, find_access
from quotagate.cli.options.cluster import Target
from quotagate.cli.render.output import print_data, to_yaml, warn
from quotagate.cli.render.terminal import redraw
from quotagate.cli.scenes import scene_of_files
from quotagate.explain.inquiry import Evidence
from quotagate.files.sources import Source
from quotagate.kube.client import Client
from quotagate.settings.model import Values
from quotagate.state.listing import follow_cluster, read_cluster

watch_option = click.option("-w", "--watch", is_flag=True, help="Keep it current, until Ctrl-C.")

# Gives text or data, as -o asks. It is told whether what the user named has to exist.
Render = Callable[[Evidence, bool], str | Json]


def _print(frame: str | Json, output: str) -> None:
    if isinstance(frame, str):
        click.echo(frame)
    else:
        print_data(frame, output)


def show(
    files: Sequence[str],
    target: Target,
    settings: Values,
    render: Render,
    output: str,
    *,
    watch: bool,
) -> None:
    if files and watch:
        raise click.UsageError("--watch needs a cluster, and cannot be used with -f")
    if files:
        _print(render(Evidence(scene_of_files(files, settings, target.namespace)), True), output)
        return

    async def show_cluster(client: Client) -> None:
        access = await find_access(client, target, settings)
        evidence = evidence_of(access, await read_cluster(client, access.reach))
        warn_of_partial_view(access, evidence)
        first = render(evidence, True)
        if watch:
            await follow_cluster(client, access.reach, _Follower(access, render, output).show)
        _print(first, output)

    with suppress(KeyboardInterrupt) if watch else nullcontext():
        target.run(show_cluster)


@dataclass
class _Follower:
    access: Access
    render: Render
    output: str
    shown: str | None = None

    def show(self, sources: list[Source], trouble: str | None) -> None:
        if trouble:
            warn(f"this may be out of date: {trouble}")
            self.shown = None
            return
        frame = self.render(evidence_of(self.access, sources), False)
        if not isinstance(frame, str):
            is_json = self.output == "json"
            frame = json.dumps(frame) if is_json else "---\n" + to_yaml([frame]).rstrip()
        if frame != self.shown:
            self.shown = frame
            (redraw if self.output == "text" else click.echo)(frame)
