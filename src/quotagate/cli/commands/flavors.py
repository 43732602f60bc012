"""`quotagate flavors`."""

from collections.abc import Sequence

import click

from quotagate.api.flavors.flavor import flavor_manifest
from quotagate.cli.inputs.files import read_files
from quotagate.cli.options.cluster import Target, cluster_options
from quotagate.cli.render.output import safe, to_yaml, warn
from quotagate.cli.scenes import files_option
from quotagate.common.errors import InputError
from quotagate.engine.model.amounts import format_amount
from quotagate.files.sources import Source
from quotagate.importers.node_flavors import accelerators, propose_flavors
from quotagate.kube.resources import FLAVORS, NODES
from quotagate.planning.snapshot import read_snapshot
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from quotagate.state.listing import Reach, read_cluster


@click.command("flavors")
@click.option(
    "--resource",
    "resources",
    multiple=True,
    metavar="NAME",
    help="Propose flavors of this. By default, of each accelerator, or of cpu if there is none.",
)
@click.option(
    "--by",
    "labels",
    multiple=True,
    metavar="LABEL",
    help="Tell nodes apart by this label. By default, by the usual ones for model and for spot.",
)
@files_option
@cluster_options
def command(
    resources: Sequence[str], labels: Sequence[str], files: Sequence[str], target: Target
) -> None:
    """Propose Flavors from the labels of the nodes. It changes nothing.

    \b
      quotagate flavors | kubectl apply -f -
      quotagate flavors --resource cpu --by karpenter.sh/capacity-type
    """
    sources = read_files(files) if files else _read(target)
    kept = [each for each in sources if each.kind in (NODES.kind, FLAVORS.kind)]
    snapshot = read_snapshot(kept, build_reader(Values()), warn, live=not files)
    if not snapshot.nodes:
        raise InputError("no Node was found")
    wanted = list(dict.fromkeys(resources)) or accelerators(snapshot.nodes) or ["cpu"]
    proposed = list(propose_flavors(snapshot.nodes, wanted, labels, snapshot.flavors, warn))
    for flavor, nodes, amount in proposed:
        size = f"{flavor.resource}={format_amount(flavor.resource, amount)}"
        click.echo(safe(f"{flavor.key}: {size} on {nodes} node{'s' * (nodes > 1)}"), err=True)
    if proposed:
        click.echo(to_yaml(flavor_manifest(each.flavor) for each in proposed), nl=False)
    else:
        click.echo(f"No flavor to add to the {len(snapshot.flavors)} that exist.", err=True)


def _read(target: Target) -> list[Source]:
    return target.run(lambda client: read_cluster(client, Reach({NODES: "", FLAVORS: ""}, [])))
