"""A small, full cluster as manifests, made from a seed."""

import random

from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import node_manifest
from tests.support.cluster import objects

GPU = "nvidia.com/gpu"
NODE_GPUS = 6
PARENTS = {"a": "north", "b": "north", "c": "south", "d": "south", "e": None}
PRIORITIES = (1, 5)


def typed(resource, body):
    return {"apiVersion": resource.api_version, "kind": resource.kind} | body


class SeededCluster:
    """Its mins add up to its GPUs. Each team has two namespaces, such as a-1 and a-2."""

    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        self.node_names = [f"node-{number}" for number in range(rng.randint(2, 3))]
        shares = rng.choices(list(PARENTS), k=NODE_GPUS * len(self.node_names))
        self._mins = {team: shares.count(team) for team in PARENTS}
        self._maxes = {team: least + rng.choice((2, 6, 20)) for team, least in self._mins.items()}
        self.keeps_room = rng.random() < 0.25
        self.quotas, self.policies = list(self._quotas()), list(self._policies())
        self.running, self.waiting = list(self._running()), list(self._waiting())

    @property
    def manifests(self):
        size = {GPU: NODE_GPUS, "cpu": 64}
        classes = [
            {"metadata": {"name": f"{objects.PRIORITY_CLASS_PREFIX}{value}"}, "value": value}
            for value in PRIORITIES
        ]
        return [
            *(typed(kinds.NODES, node_manifest(name, size)) for name in self.node_names),
            *(typed(kinds.PRIORITY_CLASSES, each) for each in classes),
            *(typed(kinds.ELASTIC_QUOTAS, each) for each in self.quotas),
            *(typed(kinds.QUOTA_POLICIES, each) for each in self.policies),
            *(typed(kinds.PODS, each) for each in (*self.running, *self.waiting)),
        ]

    def _quotas(self):
        for parent in ("north", "south"):
            least = sum(self._mins[team] for team, above in PARENTS.items() if above == parent)
            yield objects.quota(parent, {"gpu": least}, {"gpu": 40}, is_parent=True)
        for team, parent in PARENTS.items():
            limits = {"gpu": self._mins[team]}, {"gpu": self._maxes[team]}
            lends = False if self.keeps_room and team == "a" else None
            namespaces = [f"{team}-1", f"{team}-2"]
            yield objects.quota(team, *limits, parent=parent, lends=lends, namespaces=namespaces)

    def _policies(self):
        for team in self._rng.sample(list(PARENTS), 2):
            yield {"metadata": objects.metadata(team), "spec": {"members": {"by": "namespace"}}}

    def _running(self):
        rng, used = self._rng, dict.fromkeys(PARENTS, 0)
        busy = rng.sample(list(PARENTS), 3)
        for node in self.node_names:
            free = NODE_GPUS
            for number in range(rng.randint(3, 6)):
                team, gpus = rng.choice(busy), rng.choice((1, 1, 2))
                if gpus <= free and used[team] + gpus <= self._maxes[team]:
                    free, used[team] = free - gpus, used[team] + gpus
                    pod = self._pod(f"on-{node}-{number}", f"{team}-1", gpus, on=node)
                    pod["spec"]["nodeName"], pod["status"] = node, {"phase": "Running"}
                    yield pod

    def _waiting(self):
        rng = self._rng
        teams = rng.sample(list(PARENTS), 3)
        for number in range(rng.randint(6, 12)):
            namespace, gpus = f"{rng.choice(teams)}-{rng.choice('112')}", rng.choice((1, 2, 4, 7))
            size, priority = rng.choice((1, 1, 1, 2)), rng.choice((None, None, *PRIORITIES))
            gang = (
                {"gang": f"gang-{number}", "gang_size": rng.choice((2, 2, 3))} if size > 1 else {}
            )
            for member in range(size):
                name = f"waits-{number}-{member}"
                pod = self._pod(name, namespace, gpus, priority=priority, **gang)
                pod["spec"] |= {
                    "schedulingGates": [{"name": objects.GATE}],
                    "priority": priority or 0,
                }
                yield pod

    def _pod(self, name, namespace, gpus, **options):
        pod = objects.pod(name, namespace=namespace, gpu=gpus, **options)
        created = f"2026-01-01T00:{self._rng.randrange(60):02}:{self._rng.randrange(60):02}Z"
        pod["metadata"] |= {"uid": name, "creationTimestamp": created}
        return pod
