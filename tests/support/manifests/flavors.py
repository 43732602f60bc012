"""Flavors, and nodes of several GPU models."""

from quotagate.sandbox.nodes import GPU, MODEL
from tests.support.manifests.written import node

H100, A100 = "flavor.quotagate.io/h100", "flavor.quotagate.io/a100"


def flavor(name, **spec):
    spec = {"resource": GPU, "nodeLabels": {MODEL: name.upper()}} | spec
    kind = {"apiVersion": "quotagate.io/v1alpha1", "kind": "Flavor"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def gpu_nodes(*labels):
    return [node(f"n{n}", {"cpu": 8, GPU: 8}, labels=each) for n, each in enumerate(labels)]
