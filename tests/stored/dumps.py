"""What released versions left in a small cluster, each in a folder named for its commit.

`cluster.json` is `kubectl get nodes,elasticquotas,pods,configmaps -A -o json` after one reclaim,
and `usage.json` is what that version's `quotagate usage -o json` then printed. Never edit them.
"""

import json
from pathlib import Path

import pytest

_HERE = Path(__file__).parent
FORMAT_1, WITH_TENANT_COPIES = "38ae8b1", "1c443be"
each_release = pytest.mark.parametrize("release", [FORMAT_1, WITH_TENANT_COPIES])


def stored(release, kind=None):
    items = json.loads((_HERE / release / "cluster.json").read_text())["items"]
    return [each for each in items if kind in (None, each["kind"])]


def config_map(release, name, namespace="quotagate-system"):
    (found,) = (
        each
        for each in stored(release, "ConfigMap")
        if (each["metadata"]["name"], each["metadata"]["namespace"]) == (name, namespace)
    )
    return found


def reported_usage(release):
    return json.loads((_HERE / release / "usage.json").read_text())
