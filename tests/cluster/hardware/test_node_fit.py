"""Where a pod fits: our answer against the real kube-scheduler's, on seeded random clusters."""

import random
from collections import Counter

import pytest

from quotagate.api.objects import NodeObject, PodObject, typed
from quotagate.api.pods.placement import REQUIRED
from quotagate.api.related import KINDS
from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Release
from quotagate.engine.model.objects import QuotaSpec, Stage
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import CORDON
from quotagate.kube import resources as kinds
from quotagate.settings.build import build_reader
from quotagate.simulation.scheduler import Scheduler
from tests.support.cluster import objects
from tests.support.cluster.readers import condition_of
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.claimed import bound_volume, mounting
from tests.support.manifests.written import settings

HOST = "kubernetes.io/hostname"
NAMESPACES = ("fit-1", "fit-2")
NODES = [f"n{index}" for index in range(6)]
APPS = ("web", "db", "cache")
PODS = 60


def random_selector(rng):
    app = rng.choice(APPS)
    return rng.choice(
        [{"matchLabels": {"app": app}}] * 5
        + [{"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]}, {}]
    )


def random_term(rng):
    scope = rng.choice(
        [
            *({}, {}, {}),
            {"namespaces": [rng.choice(NAMESPACES)]},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": rng.choice(NAMESPACES)}}},
            {"matchLabelKeys": ["version"]},
            {"mismatchLabelKeys": ["version"]},
        ]
    )
    topology = rng.choice([HOST, HOST, "zone", "rack"])
    return {"topologyKey": topology, "labelSelector": random_selector(rng), **scope}


def random_spread(rng, topology, app):
    return {
        "topologyKey": topology,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": rng.choice([{"matchLabels": {"app": app}}, random_selector(rng)]),
        "maxSkew": rng.choice([1, 1, 2]),
        "minDomains": rng.choice([1, 1, 4]),
        "nodeAffinityPolicy": rng.choice(["Honor", "Ignore"]),
        "nodeTaintsPolicy": rng.choice(["Honor", "Ignore"]),
    }


def random_pod(rng, name):
    def sometimes(chance, value):
        return value if rng.random() < chance else {}

    def terms():
        return {REQUIRED: [random_term(rng) for _ in range(rng.choice([1, 1, 2]))]}

    app = rng.choice(APPS)
    topologies = rng.sample([HOST, "zone", "rack"], rng.choice([1, 1, 2]))
    tolerations = [{"key": key, "operator": "Exists"} for key in ("special", CORDON.key)]
    spec = {
        "affinity": sometimes(0.2, {"podAffinity": terms()})
        | sometimes(0.2, {"podAntiAffinity": terms()}),
        "tolerations": [each for each in tolerations if rng.random() < 0.7],
        **sometimes(0.15, {"nodeSelector": {"zone": rng.choice("ab")}}),
        # A volume pins the pod to a node without changing which nodes a spread counts.
        **sometimes(0.7, mounting(f"{{}}-{rng.choice(NODES)}")),
        **sometimes(
            0.4, {"topologySpreadConstraints": [random_spread(rng, t, app) for t in topologies]}
        ),
    }
    namespace = rng.choice([NAMESPACES[0], *NAMESPACES])
    for volume in spec.get("volumes", ()):
        source = volume["persistentVolumeClaim"]
        source["claimName"] = source["claimName"].format(namespace)
    labels = {"app": app, "version": rng.choice("12")}
    made = objects.pod(name, namespace=namespace, labels=labels, spec=spec)
    address = rng.choice(["", "0.0.0.0", "192.0.2.1", "192.0.2.2"])
    port = {"containerPort": 80, "hostPort": 80, "hostIP": address}
    port["protocol"] = rng.choice(["TCP", "TCP", "UDP"])
    made["spec"]["containers"][0] |= sometimes(0.25, {"ports": [port]})
    return made


class Mirror:
    """The engine and the stand-in scheduler of `plan`, told all that the cluster is told."""

    def __init__(self, cluster, rng):
        self.reader = build_reader(settings())
        self.engine = Engine(Policy())
        self.engine.set_quota(QuotaSpec("q", max={"cpu": 10**9}, namespaces=NAMESPACES))
        for name in NAMESPACES:
            cluster.namespace(name, {"team": name})
            self._store("Namespace", name, cluster.get(kinds.NAMESPACES, name))
        cordon = {"key": CORDON.key, "effect": "NoSchedule"}
        unusual = [
            {"taints": [{"key": "special", "effect": "NoSchedule"}]},
            {"taints": [cordon], "unschedulable": True},
        ]
        for name in NODES:
            labels = {"zone": rng.choice("abc"), "rack": rng.choice("xy")}
            labels = {key: value for key, value in labels.items() if rng.random() < 0.85}
            spec = rng.choice([{}] * 5 + unusual)
            cluster.node(name, cpu=rng.randint(4, 12), labels=labels, **spec)
            stored = typed(cluster.get(kinds.NODES, name), NodeObject)
            self.engine.set_node(self.reader.node(stored)[0])
            for namespace in NAMESPACES:
                volume, claim = bound_volume(f"{namespace}-{name}", HOST, [name], namespace)
                key = volume["metadata"]["name"]
                self._store("PersistentVolume", key, cluster.create(kinds.VOLUMES, volume))
                stored = cluster.create(kinds.VOLUME_CLAIMS, claim)
                self._store("PersistentVolumeClaim", f"{namespace}/{key}", stored)
        self.stand_in = Scheduler(self.engine.nodes)

    def _store(self, kind, key, manifest):
        self.reader.related.store(kind, key, typed(manifest, KINDS[kind].stored_as))

    def read(self, manifest):
        return self.reader.pod(typed(manifest, PodObject))

    def answers(self, manifest):
        pod = self.read(manifest)._replace(uid="asked", stage=Stage.GATED)
        assert pod.placement.unmodelled == ()
        by_engine = bool(self.engine.reserve(pod, 0))
        self.engine.remove_pod(pod.uid, 0)
        return by_engine, self.stand_in.node_for(Release(pod, "q")) is not None

    def add(self, stored):
        pod = self.read(stored)
        self.engine.set_pod(pod, 0)
        self.stand_in.add(pod)
        return pod

    def remove(self, pod):
        self.engine.remove_pod(pod.uid, 0)
        self.stand_in.remove(pod)


def verdict(cluster, manifest, expected):
    """The pod, once it is bound or, unless it is expected to fit, turned down."""
    name, namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]

    def decided():
        stored = cluster.get(kinds.PODS, name, namespace)
        found = condition_of(stored, "PodScheduled") or {}
        refused = found.get("reason") == "Unschedulable" and not expected
        assert refused or stored["spec"].get("nodeName"), f"{found.get('message')}: {manifest}"
        return stored

    cluster.create(kinds.PODS, manifest)
    return wait_for(decided)


@pytest.mark.parametrize("seed", range(4))
def test_a_pod_binds_if_and_only_if_we_say_that_it_fits(cluster, seed):
    cluster.needs_kubernetes(31)
    rng = random.Random(seed)
    mirror = Mirror(cluster, rng)
    # Once this binds, the scheduler has seen the last node and the last volume.
    spec = mounting(f"{NAMESPACES[-1]}-{NODES[-1]}") | {"tolerations": [{"operator": "Exists"}]}
    first = objects.pod("first", namespace=NAMESPACES[-1], spec=spec)
    running, outcomes = [mirror.add(verdict(cluster, first, True))], Counter()
    for number in range(PODS):
        manifest = random_pod(rng, f"p{number}")
        by_engine, by_stand_in = mirror.answers(manifest)
        stored = verdict(cluster, manifest, by_engine)
        bound = "nodeName" in stored["spec"]
        outcomes[bound] += 1
        assert by_engine == by_stand_in == bound, (condition_of(stored, "PodScheduled"), manifest)
        if bound:
            running.append(mirror.add(stored))
            leaving = running.pop(rng.randrange(len(running))) if rng.random() < 0.3 else None
            if leaving:
                mirror.remove(leaving)
        else:
            leaving = mirror.read(stored)
        if leaving:
            cluster.delete(kinds.PODS, leaving.name, leaving.namespace, grace_seconds=0)
    assert min(outcomes[True], outcomes[False]) >= PODS // 6
