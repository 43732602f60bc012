"""GPU models, racks and flavors for tests on the real control plane."""

from quotagate.api.pods.placement import REQUIRED
from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU, MODEL
from tests.support.cluster.waiting import wait_for

H100, A100 = "flavor.quotagate.io/h100", "flavor.quotagate.io/a100"


def flavor(cluster, name, **spec):
    """Of the GPUs whose model is its name in capitals, unless `spec` says otherwise."""
    spec = {"resource": GPU, "nodeLabels": {MODEL: name.upper()}} | spec
    return cluster.create(kinds.FLAVORS, {"metadata": {"name": name}, "spec": spec})


def two_models(cluster, h100=2, a100=4, **options):
    """Nodes of 8 GPUs, and their flavors. The A100 is the cheaper."""
    for model, count in (("h100", h100), ("a100", a100)):
        for number in range(count):
            cluster.node(f"{model}-{number}", gpu=8, labels={MODEL: model.upper()}, **options)
    flavor(cluster, "h100", cost=2)
    flavor(cluster, "a100")
    wait_capacity(cluster, {H100: 8 * h100, A100: 8 * a100})


def wait_capacity(cluster, amounts, tree=""):
    serve = cluster.replicas[0]
    wait_for(
        lambda: {
            r: serve.metric("quotagate_capacity", tree=tree, resource=r) or 0 for r in amounts
        },
        amounts,
    )


def wait_used(cluster, quota, amounts):
    wait_for(lambda: {key: int(cluster.used(quota).get(key, 0)) for key in amounts}, amounts)


def only(model):
    return {"nodeSelector": {MODEL: model}}


def models_of(cluster, pods):
    return sorted(cluster.node_of(pod).partition("-")[0] for pod in pods)


def required_terms(pod):
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    return affinity.get(REQUIRED, {}).get("nodeSelectorTerms", [])
