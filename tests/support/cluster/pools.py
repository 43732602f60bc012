"""Pools of nodes."""

from quotagate.kube import resources as kinds
from tests.support.cluster import objects
from tests.support.cluster.objects import Q


def make_profile(cluster, name, pool=None, *, labels=None, annotations=None, **spec):
    spec = {
        "quotaName": f"{name}-root",
        "quotaLabels": {Q + "is-parent": "true"},
        "nodeSelector": {"matchLabels": {"pool": pool or name}},
    } | spec
    annotations = {Q + "resource-keys": '["cpu"]'} | (annotations or {})
    metadata = objects.metadata(name, labels=labels, annotations=annotations)
    cluster.create(kinds.QUOTA_PROFILES, {"metadata": metadata, "spec": spec})
