"""The one reader of pods, nodes and quotas, for the webhook, the watch and files alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from quotagate.api.gpus.pods import Conversions
from quotagate.api.nodes import read_node
from quotagate.api.objects import Json, NodeObject, PodObject
from quotagate.api.plugins.runner import Chain
from quotagate.api.pods.pod import read_pod
from quotagate.api.quotas.quota import Quota, read_quota
from quotagate.api.related import Joined, Related
from quotagate.engine.model.objects import KUBE_SYSTEM, Node, Pod


@dataclass(frozen=True)
class Reader:
    chain: Chain
    quota_renames: Mapping[str, str]
    koord_scheduler_absent: bool = True
    restrict_namespaces: bool = True
    system_namespaces: frozenset[str] = frozenset({KUBE_SYSTEM})
    gpus: Conversions = field(default_factory=Conversions, compare=False)
    related: Related = field(default_factory=Related, compare=False)

    def pod(self, pod: PodObject, on_join: Callable[[Joined], object] | None = None) -> Pod:
        """Never raises. `on_join` is called for a pod that refers to other objects or pods."""
        absent, system = self.koord_scheduler_absent, self.system_namespaces
        return read_pod(pod, self.chain, absent, system, self.related, self.gpus, on_join)

    def node(self, node: NodeObject) -> tuple[Node, str | None]:
        """The node, and a fault to report. Raises InputError."""
        return read_node(node, self.chain, self.related.catalog, self.gpus.rows)

    def quota(self, manifest: Json) -> Quota:
        """Raises InputError only for metadata that no API server would store."""
        quota = read_quota(manifest, self.quota_renames, self.restrict_namespaces)
        return self.related.catalog.names.quota(quota, self.quota_renames)
