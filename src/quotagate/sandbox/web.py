"""Blocking requests to the sandbox's own servers, for start-up and health checks."""

import http.client
import json
import ssl
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from quotagate.sandbox.processes import LOOPBACK, SandboxError, free_port


@dataclass(frozen=True, slots=True)
class Endpoint:
    port: int = field(default_factory=free_port)
    tls: ssl.SSLContext | None = None
    token: str = field(default="", repr=False)

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}"

    def request(self, method: str, path: str, body: object = None) -> tuple[int, bytes]:
        connection = (
            http.client.HTTPSConnection(LOOPBACK, self.port, timeout=30, context=self.tls)
            if self.tls
            else http.client.HTTPConnection(LOOPBACK, self.port, timeout=30)
        )
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            with closing(connection):
                connection.request(
                    method, path, None if body is None else json.dumps(body), headers
                )
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            raise SandboxError(f"{method} {self.url}{path}: {error}") from error

    def serves(self, path: str) -> bool:
        try:
            return self.request("GET", path)[0] == 200
        except SandboxError:
            return False

    def post(self, path: str, body: object) -> Any:
        status, reply = self.request("POST", path, body)
        if status >= 300:
            raise SandboxError(f"POST {path}: {status} {reply.decode(errors='replace').strip()}")
        return json.loads(reply)
