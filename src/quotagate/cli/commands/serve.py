"""`quotagate serve`."""

import cloup
import uvloop

from quotagate.cli.errors import reporting
from quotagate.cli.options.serve_groups import with_grouped_settings
from quotagate.kube.errors import KubeError
from quotagate.service import settings as own
from quotagate.service.app import serve
from quotagate.service.logs import log_to_stderr
from quotagate.settings.model import Values


@cloup.command("serve")
@with_grouped_settings()
def command(settings: Values) -> None:
    """Run the webhook and the controller, installing what they need.

    Outside the cluster, say where the API server can reach this process:

    \b
      quotagate serve --webhook-url https://127.0.0.1:9443
    """
    log_to_stderr(settings[own.LOG_LEVEL])
    with reporting(KubeError):
        uvloop.run(serve(settings))
