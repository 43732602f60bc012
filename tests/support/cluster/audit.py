"""The API server's own record of evictions and of quotagate's writes."""

import json
from typing import NamedTuple

from quotagate.sandbox.access import QUOTAGATE
from quotagate.sandbox.plane import NAMESPACE

_WRITES = ["create", "update", "patch", "delete"]
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "Request", "resources": [{"group": "", "resources": ["pods/eviction"]}]},
        {"level": "Metadata", "verbs": _WRITES, "users": [QUOTAGATE]},
        {
            "level": "Metadata",
            "verbs": _WRITES,
            "userGroups": [f"system:serviceaccounts:{NAMESPACE}"],
        },
    ],
}


class Write(NamedTuple):
    verb: str
    resource: str  # Such as "pods" or "pods/status".
    name: str
    code: int


class Audit:
    def __init__(self, directory):
        self._log = directory / "audit.log"
        self._start = 0
        policy = directory / "audit-policy.json"
        policy.write_text(json.dumps(_POLICY))
        self.flags = [
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._log}",
            "--audit-log-maxsize=10000",
        ]

    def forget(self):
        self._start += len(self._whole_lines())

    def writes(self):
        entries = map(json.loads, self._whole_lines().splitlines())
        return [_write(entry) for entry in entries if not _is_dry_run(entry)]

    def _whole_lines(self):
        with self._log.open("rb") as log:
            log.seek(self._start)
            text = log.read()
        return text[: text.rfind(b"\n") + 1]


def _is_dry_run(entry):
    options = entry.get("requestObject", {}).get("deleteOptions", {})
    return "dryRun=" in entry["requestURI"] or "dryRun" in options


def _write(entry):
    target = entry.get("objectRef", {})
    resource = "/".join(filter(None, [target.get("resource"), target.get("subresource")]))
    code = entry.get("responseStatus", {}).get("code", 0)
    return Write(entry["verb"], resource, target.get("name", ""), code)
