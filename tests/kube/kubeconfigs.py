"""Kubeconfigs."""

import json

from quotagate.sandbox.processes import free_port


def config(name, user=None, **context):
    return json.dumps(
        {
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
            "users": [{"name": name, "user": user or {"token": "secret"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        }
    )
