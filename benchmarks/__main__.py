"""`make bench`. The tables go to stdout as Markdown, and progress to stderr."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

import click
import psutil

from benchmarks import (
    commands,
    engine,
    every_gpu,
    hardware,
    history,
    inputs,
    jobs,
    moves,
    policies,
    pressure,
    slurm,
    start_up,
    traces,
)
from benchmarks.cluster import (
    admission_parts,
    busy_cluster,
    full_cluster,
    growth,
    quota_tree,
    room_to_spare,
)
from benchmarks.cluster.contenders import BARE, CONTENDERS, QUOTAGATE
from benchmarks.cluster.workload import Sizes
from benchmarks.full_size import run as full_size
from benchmarks.full_size.contended import Contended
from benchmarks.full_size.objects import Scale
from benchmarks.report import Table, progress

PARTS = (
    "burst",
    "admission-parts",
    "full-cluster",
    "busy-cluster",
    "growth",
    "quota-tree",
    "jobs",
    "engine",
    "pressure",
    "moves",
    "every-gpu",
    "traces",
    "hardware",
    "policies",
    "full-size",
    "contended",
    "commands",
    "inputs",
    "slurm",
    "history",
    "start-up",
)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
@click.option(
    "--contender",
    "contenders",
    multiple=True,
    type=click.Choice(list(CONTENDERS)),
    help="Run only these in burst and busy-cluster.",
)
@click.option(
    "--percent",
    default=100,
    type=click.IntRange(1),
    show_default=True,
    help="The size of busy-cluster, commands and inputs.",
)
@click.option(
    "--profile",
    "profiles",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Run quotagate under cProfile in busy-cluster, commands and inputs, which slows it. "
    "The last round's profiles go into this folder.",
)
def main(
    parts: tuple[str, ...],
    rounds: int,
    contenders: tuple[str, ...],
    percent: int,
    profiles: Path | None,
) -> None:
    """Measure the named parts, or all of them. Leave the machine alone meanwhile."""
    if profiles:
        profiles.mkdir(parents=True, exist_ok=True)
    measures: dict[str, Callable[[], list[Table]]] = {
        "burst": lambda: room_to_spare.measure(Sizes(), rounds, contenders or list(CONTENDERS)),
        "full-cluster": lambda: full_cluster.measure(Sizes(), rounds),
        "busy-cluster": lambda: busy_cluster.measure(
            Sizes(percent=percent), rounds, contenders or (BARE, QUOTAGATE), profiles
        ),
        "quota-tree": lambda: quota_tree.measure(Sizes(percent=percent), rounds),
        "admission-parts": lambda: admission_parts.measure(Sizes(), rounds),
        "contended": lambda: full_size.measure(Contended()),
        "growth": lambda: growth.measure(Sizes()),
        "jobs": lambda: jobs.measure(Sizes(), rounds),
        "engine": engine.measure,
        "pressure": pressure.measure,
        "moves": moves.measure,
        "every-gpu": every_gpu.measure,
        "traces": traces.measure,
        "hardware": hardware.measure,
        "policies": policies.measure,
        "full-size": lambda: full_size.measure(Scale()),
        "commands": lambda: commands.measure(rounds, percent, profiles),
        "inputs": lambda: inputs.measure(rounds, percent, profiles),
        "slurm": lambda: slurm.measure(rounds),
        "history": lambda: history.measure(rounds),
        "start-up": lambda: start_up.measure(runs=3 * rounds),
    }
    click.echo(
        f"{os.cpu_count()} cores ({platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}. "
        "Each figure is the median of its rounds, with the least and the most in brackets.\n"
    )
    for part in parts or PARTS:
        began = time.monotonic()
        for table in measures[part]():
            click.echo(table)
        progress(f"{part} took {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
