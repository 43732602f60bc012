"""A company of two departments and six teams, with 32 H100s and 32 A100s."""

from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import MODEL
from tests.support.cluster import objects
from tests.support.cluster.hardware import A100, H100, flavor, wait_capacity

# Each quota's parent, and its guaranteed H100s and A100s.
QUOTAS = {
    "research": (None, 24, 8),
    "product": (None, 8, 24),
    "vision": ("research", 16, 0),
    "speech": ("research", 0, 8),
    "nlp": ("research", 8, 0),
    "serving": ("product", 8, 8),
    "ads": ("product", 0, 8),
    "recs": ("product", 0, 8),
}
H100_NODES = [f"node-{number}" for number in (1, 2, 3, 4)]
A100_NODES = [f"node-{number}" for number in (5, 6, 7, 8)]
CORES = 96


def quotas():
    for name, (parent, h100, a100) in QUOTAS.items():
        yield objects.quota(
            name,
            {"gpu": h100 + a100, H100: h100, A100: a100},
            {"gpu": 64},
            parent=parent,
            is_parent=None if parent else True,
            namespaces=[name] if parent else None,
            namespace="quotas",
        )


def set_up(cluster):
    for model, names in (("H100", H100_NODES), ("A100", A100_NODES)):
        for name in names:
            cluster.node(name, cpu=CORES, gpu=8, labels={MODEL: model})
        flavor(cluster, model.lower())
    for quota in quotas():
        cluster.create(kinds.ELASTIC_QUOTAS, quota)
    wait_capacity(cluster, {H100: 32, A100: 32})
