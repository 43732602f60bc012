"""Pods that the scheduler refuses."""

from tests.support.cluster.waiting import wait_for

# Nothing provisions this volume.
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
UNPLACEABLE = {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": _CLAIM}}}]}


def wait_refused(cluster, name):
    wait_for(lambda: (cluster.condition(name, "PodScheduled") or {}).get("reason"), "Unschedulable")
