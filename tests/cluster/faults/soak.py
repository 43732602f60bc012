"""`make soak`: mixed faults on a real control plane, under load. Exit 1 means a breach.

An administrator who deletes the webhook configuration, or lifts a CRD's guard and deletes it, takes
limits away. What that alone let in is listed apart, and the books must be exact after each act.
"""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import click

from tests.cluster.conftest import running_plane
from tests.cluster.faults.catalogue import FAULTS
from tests.cluster.faults.rig import rig_on
from tests.support.cluster.harness import Cluster

_AUDIT_EVERY = 20
_BY_NAME = {fault.__name__: fault for fault in FAULTS}


@click.command()
@click.option("--rounds", default=1, help=f"Each has {sum(FAULTS.values())} faults.")
@click.option("--seed", default=1)
@click.option(
    "--only", multiple=True, type=click.Choice(_BY_NAME), help="Just these faults, once a round."
)
def main(rounds, seed, only):
    with (
        tempfile.TemporaryDirectory() as directory,
        running_plane(Path(directory)) as parts,
        closing(Cluster(*parts)) as cluster,
        rig_on(cluster, seed, with_tenants=True) as rig,
    ):
        seconds, started = defaultdict(list), time.monotonic()
        try:
            chosen = [_BY_NAME[name] for name in only] * rounds
            _suffer(rig, chosen or _mixed(rig.random, rounds), seconds)
        except BaseException:
            _show_state(rig)
            raise
        finally:
            findings = rig.findings()
            _report(rig, seconds, findings, time.monotonic() - started)
    sys.exit(bool(findings))


def _mixed(random, rounds):
    """One of each comes first, so that a run that is cut short has still tried them all."""
    rest = [fault for fault, times in FAULTS.items() for _ in range(times * rounds - 1)]
    return [*reversed(FAULTS), *random.sample(rest, len(rest))]


def _suffer(rig, faults, seconds):
    for number, fault in enumerate(faults, 1):
        name = fault.__name__.replace("_", " ")
        click.echo(f"{time.strftime('%X')} {number}/{len(faults)} {name}", err=True)
        known = len(rig.findings())
        taken = rig.suffer(fault)
        seconds[name].append(taken)
        if number % _AUDIT_EVERY == 0:
            rig.audit()
        for finding in rig.findings()[known:]:
            click.echo(finding, err=True)
    rig.finish()


def _show_state(rig):
    for replica in rig.replicas:
        click.echo("\n".join([replica.process.name, *replica.logs().splitlines()[-40:]]), err=True)
    click.echo(rig.cluster.describe(), err=True)


def _report(rig, seconds, findings, elapsed):
    total = sum(map(len, seconds.values()))
    version = rig.cluster.plane.binaries.version
    click.echo(f"{total} faults in {elapsed:.0f} s on Kubernetes {version}\n")
    click.echo(f"{'Seconds from a fault to the next release':42} times  median  worst")
    for name, each in sorted(seconds.items()):
        click.echo(f"{name:42} {len(each):5} {statistics.median(each):7.1f} {max(each):6.1f}")
    click.echo()
    figures = {**rig.checker.counts, "creates refused": len(rig.load.refusals)}
    for name, figure in sorted(figures.items()):
        click.echo(f"{name:42} {figure:5}")
    _report_deletions(rig)
    click.echo(
        "\n".join([f"\n{'breaches, and errors in the logs':42} {len(findings):5}", *findings])
    )


def _report_deletions(rig):
    click.echo(f"\n{'An administrator deleted':42} times  books exact afterwards")
    for deleted, times in sorted(rig.deletions.items()):
        click.echo(f"{deleted:42} {times:5}  {rig.recoveries[deleted]}")
    for deleted, lines in sorted(rig.checker.by_deletion.items()):
        title = f"\nNo limit could hold these pods, which started while {deleted} was gone:"
        click.echo("\n".join([title, *lines]))


if __name__ == "__main__":
    main()
