"""QuotaPolicies, and usage for them to count."""

import time

from quotagate.kube.resources import QUOTA_POLICIES
from quotagate.policies.budgets import DAY
from tests.support.cluster.waiting import wait_for


def manifest(name, **spec):
    head = {"apiVersion": QUOTA_POLICIES.api_version, "kind": QUOTA_POLICIES.kind}
    return head | {"metadata": {"name": name, "namespace": "default"}, "spec": spec}


def stored(cluster, name):
    return cluster.get(QUOTA_POLICIES, name)


def set_policy(cluster, name, **spec):
    """Creates or patches it, and waits until the leader has taken it in."""
    if stored(cluster, name):
        written = cluster.patch(QUOTA_POLICIES, name, {"spec": spec})
    else:
        written = cluster.create(QUOTA_POLICIES, manifest(name, **spec))
    generation = written["metadata"]["generation"]
    wait_for(lambda: stored(cluster, name).get("status", {}).get("observedGeneration"), generation)


def today():
    """The time, far enough from midnight for a budget not to renew during a test."""
    wait_for(lambda: time.time() % DAY < DAY - 120, timeout=130)
    return int(time.time())
