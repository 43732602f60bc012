"""`quotagate serve` as a child process of the sandbox."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from quotagate.sandbox.processes import LOOPBACK, Supervisor, free_port
from quotagate.sandbox.web import Endpoint


class Serve:
    def __init__(
        self,
        supervisor: Supervisor,
        kubeconfig: Path,
        flags: Sequence[str] = (),
        *,
        env: Mapping[str, str] | None = None,
        port: int | None = None,
        webhook_port: int | None = None,
    ) -> None:
        self.http = Endpoint(port or free_port())
        self.webhook_port = webhook_port or free_port()
        command = [
            *(sys.executable, "-m", "quotagate", "serve"),
            *("--kubeconfig", str(kubeconfig)),
            *("--webhook-url", f"https://{LOOPBACK}:{self.webhook_port}"),
            *("--listen", self.http.address),
        ]
        self.process = supervisor.start("quotagate", [*command, *flags], env)

    @property
    def url(self) -> str:
        return self.http.url

    def wait_ready(self) -> None:
        self.process.wait_until(lambda: self.http.serves("/readyz"))
