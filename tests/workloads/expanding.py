"""The pods that an owner stands for."""

from quotagate.settings import decisions
from quotagate.settings.build import build_reader
from quotagate.settings.model import resolve
from quotagate.workloads.expansion import expand
from tests.support.manifests.owners import owner
from tests.support.states import state_with

ELASTIC = {"elasticPolicy": {"minReplicas": 2}}
ROW = {
    "apiVersion": "example.com/v1",
    "kind": "Trainer",
    "roles": [
        {"name": "chief", "template": "spec.pod", "labels": {"role": "chief"}, "leader": True},
        {"name": "rest", "replicas": "spec.size", "minimum": 2, "template": "spec.pod"},
    ],
}


def pods_of(manifest, layers=None, **flags):
    reader = build_reader(resolve(decisions.SETTINGS, flags | {"workload-kinds": [ROW]}, {}))
    kind = reader.kinds.find(manifest["apiVersion"], manifest["kind"])
    state = state_with([manifest, *expand(kind, manifest)], reader)
    state.pass_on(state.workloads.set_layers(layers or {}))
    return list(state.pods.by_uid.values())


def spark(**spec):
    sizes = {"driver": {"cores": 1}, "executor": {"cores": 2, "memory": "4g", "instances": 3}}
    return owner("sparkoperator.k8s.io/v1beta2", "SparkApplication", "x", sizes | spec)
