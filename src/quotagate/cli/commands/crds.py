import click

from quotagate.api.crds import DEFINITIONS
from quotagate.cli.render.output import to_yaml
from quotagate.kube.resources import CRDS


@click.command("crds")
def command() -> None:
    """Print the CRDs, for a cluster that must have them before `serve` installs them.

    \b
    quotagate crds | kubectl create -f -
    """
    kind = {"apiVersion": CRDS.api_version, "kind": CRDS.kind}
    click.echo(to_yaml(kind | definition for definition in DEFINITIONS.values()), nl=False)
