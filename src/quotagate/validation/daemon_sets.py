"""What the DaemonSets among some objects ask for, on all their nodes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from quotagate.api.objects import Fields, PodObject, typed
from quotagate.api.reader import Reader
from quotagate.common.errors import within
from quotagate.engine.model.objects import FINISHED, Node, Pod
from quotagate.files.names import pod_templates
from quotagate.files.other_systems import kind_of
from quotagate.files.sources import Source
from quotagate.state.cluster import ClusterState

DAEMON_SET = ("apps", "DaemonSet")
# Its controller adds tolerations of these.
_NODE_TROUBLE = "node.kubernetes.io/"


class DaemonSet(NamedTuple):
    name: str
    # One of its pods, and how many it runs.
    pod: Pod
    replicas: int


class _Status(Fields):
    desired_number_scheduled: int = 0


def tenants_daemon_sets(sources: Iterable[Source], state: ClusterState) -> Iterator[DaemonSet]:
    """One that is not given is known by its pods. Raises InputError."""
    found: dict[tuple[str, str], DaemonSet] = {}
    reader = state.reader
    daemons = [p for p in state.pods.by_uid.values() if p.daemon and p.stage not in FINISHED]
    counts = Counter((pod.namespace, pod.owner) for pod in daemons)
    for pod in daemons:
        name = (pod.owner or "").partition("/")[2]
        found[pod.namespace, name] = DaemonSet(name, pod, counts[pod.namespace, pod.owner])
    for source in sources:
        if kind_of(source) == DAEMON_SET and source.namespace not in reader.system_namespaces:
            with within(source.place):
                for each in _read(source, state.engine.nodes, reader):
                    found[source.namespace, source.name] = each
    yield from found.values()


def _read(source: Source, nodes: Iterable[Node], reader: Reader) -> Iterator[DaemonSet]:
    for path, template in pod_templates(source.manifest.get("spec"), "spec"):
        with within(path):
            stored = typed({key: value for key, value in template.items() if value}, PodObject)
        stored.metadata.namespace = source.namespace
        pod = reader.pod(stored)._replace(daemon=True)
        with within("status"):
            desired = typed(source.manifest.get("status") or {}, _Status).desired_number_scheduled
        replicas = desired or sum(_runs_on(pod, node) for node in nodes)
        yield DaemonSet(source.name, pod, max(replicas, 1))


def _runs_on(pod: Pod, node: Node) -> bool:
    taints = tuple(each for each in node.taints if not each.key.startswith(_NODE_TROUBLE))
    return pod.placement.allows(node.name, node.labels, taints)
