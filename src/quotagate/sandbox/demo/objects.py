"""The demo's nodes, teams and workloads."""

from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.quotas.quota import quota_manifest
from quotagate.common.quantities import to_quantities
from quotagate.engine.model.amounts import Amounts, total
from quotagate.kube.objects import Json
from quotagate.sandbox.kubelet import TERMINATE_AFTER
from quotagate.sandbox.nodes import GPU, node_manifest


def _size(cpu: int, gpu: int) -> Amounts:
    return {"cpu": cpu * 1000, GPU: gpu}


NODE_SIZE = _size(8, 2)
NODES = [node_manifest(f"node-{n}", to_quantities(NODE_SIZE)) for n in (1, 2, 3, 4)]
MINS = {"batch": _size(20, 2), "training": _size(0, 6), "web": _size(12, 0)}
_ALL = total(MINS.values())
# Each team's quota lives in the namespace of its name, and so takes that namespace's pods.
QUOTAS = [
    quota_manifest("company", "default", {"min": _ALL, "max": _ALL}, {keys.IS_PARENT: "true"}),
    *(
        quota_manifest(team, team, {"min": minimum, "max": _ALL}, {keys.PARENT: "company"})
        for team, minimum in MINS.items()
    ),
]


class Workload(NamedTuple):
    team: str
    name: str
    pods: int
    cpu: int = 0
    gpu: int = 0

    def deployment(self) -> Json:
        selector = {"matchLabels": {"app": self.name}}
        return self._object(replicas=self.pods, selector=selector, template=self._template())

    def distributed_job(self) -> Json:
        """As it would be written for a cluster without quotagate."""
        template = self._template()
        template["spec"] |= {"restartPolicy": "Never", "subdomain": self.name}
        sizes = {"completions": self.pods, "parallelism": self.pods}
        return self._object(completionMode="Indexed", backoffLimit=0, template=template, **sizes)

    def _object(self, **spec: object) -> Json:
        return {"metadata": {"name": self.name, "namespace": self.team}, "spec": spec}

    def _template(self) -> Json:
        limits = to_quantities(
            {name: amount for name, amount in _size(self.cpu, self.gpu).items() if amount}
        )
        return {
            "metadata": {"labels": {"app": self.name}, "annotations": {TERMINATE_AFTER: "300ms"}},
            "spec": {
                "containers": [
                    {"name": "main", "image": self.name, "resources": {"limits": limits}}
                ]
            },
        }


RENDER = Workload("batch", "render", 8, gpu=1)
CRUNCH = Workload("batch", "crunch", 16, cpu=2)
SHOP = Workload("web", "shop", 6, cpu=2)
TRAIN = Workload("training", "train", 3, gpu=2)
