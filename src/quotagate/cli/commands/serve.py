"""`quotagate serve`."""

import click
import uvloop

from quotagate.cli.errors import reporting
from quotagate.cli.options.settings import with_settings
from quotagate.kube.errors import KubeError
from quotagate.service import settings as own
from quotagate.service.app import serve
from quotagate.service.logs import log_to_stderr
from quotagate.settings import decisions
from quotagate.settings.model import Values


@click.command("serve")
@with_settings((*own.SETTINGS, *decisions.SETTINGS))
def command(settings: Values) -> None:
    """Run the webhook and the controller, installing what they need.

    Outside the cluster, say where the API server can reach this process:

    \b
      quotagate serve --webhook-url https://127.0.0.1:9443
    """
    log_to_stderr(settings[own.LOG_LEVEL])
    with reporting(KubeError):
        uvloop.run(serve(settings))
