"""A change to a cluster: its words, its commands, and its effect on a copy of a scene."""

import json
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from quotagate.api.objects import Json
from quotagate.api.pools.profile import root_quota
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Quota
from quotagate.common.quantities import Nanos, format_nanos
from quotagate.engine.model.amounts import NOTHING, Amounts
from quotagate.engine.model.objects import Node, Pod
from quotagate.planning.overlay import merged
from quotagate.planning.scene import Scene


class Change(NamedTuple):
    words: tuple[str, ...] = ()
    # Merge patches by quota, in the order in which they are to be made.
    patches: tuple[tuple[str, Json], ...] = ()
    other_commands: tuple[str, ...] = ()
    # New or altered.
    nodes: Sequence[Node] = ()
    pods: Sequence[Pod] = ()
    # By UID.
    deleted: Collection[str] = ()
    capacity: Amounts = NOTHING

    def after(self, first: "Change") -> "Change":
        """With the quota edits of another change before it."""
        return self._replace(words=first.words + self.words, patches=first.patches + self.patches)

    def commands(self, scene: Scene) -> list[str]:
        namespaces = {quota.name: quota.spec.namespace for quota in scene.quotas}
        patches = []
        for name, patch in self.patches:
            text = _json(_in_its_own_words(patch, name, scene))
            words = ("patch", "elasticquota", name, "--type=merge", "-p", text)
            patches.append(kubectl(namespaces[name], *words))
        return [*patches, *self.other_commands]

    def made_in(self, scene: Scene) -> Scene | None:
        """None if the webhook would refuse any step of it."""
        quotas = QuotaIndex()
        for quota in scene.quotas:
            quotas.put(quota)
        census = scene.census()
        for name, patch in self.patches:
            stored = quotas.get(name)
            assert stored is not None
            edited = scene.reader.quota(merged(_manifest(stored), patch))
            if scene.rules.update(edited, quotas, census):
                return None
            quotas.put(edited)
        old = scene.snapshot
        nodes = {node.name: node for node in old.nodes}
        _grow_pools(scene, quotas, [node for node in self.nodes if node.name not in nodes])
        nodes |= {node.name: node for node in self.nodes}
        pods = {pod.uid: pod for pod in (*old.pods, *self.pods) if pod.uid not in self.deleted}
        return replace(
            scene,
            quotas=quotas,
            snapshot=replace(old, nodes=list(nodes.values()), pods=list(pods.values())),
            policy=scene.policy._replace(capacity={**scene.policy.capacity, **self.capacity}),
        )


def kubectl(namespace: str | None, *words: str) -> str:
    return shlex.join(["kubectl", *(("-n", namespace) if namespace else ()), *words])


def _in_its_own_words(patch: Json, quota: str, scene: Scene) -> Json:
    """The stored quota may use another name for a device class than the one that is counted."""
    stored = next((each for each in scene.snapshot.quotas if each.name == quota), None)
    if stored is None or "spec" not in patch:
        return patch
    spec, names = stored.manifest.get("spec") or {}, scene.snapshot.related.catalog.names
    written = [*(spec.get("max") or ()), *(spec.get("min") or ())]

    def spellings(resource: str) -> list[str]:
        return [name for name in written if names.counted_as(name) == resource] or [resource]

    bounds = {
        field: {name: n for resource, n in amounts.items() for name in spellings(resource)}
        for field, amounts in patch["spec"].items()
    }
    return patch | {"spec": bounds}


def _json(patch: Json) -> str:
    return json.dumps(patch, separators=(",", ":"))


def _manifest(quota: Quota) -> Json:
    def written(nanos: Nanos) -> Mapping[str, str]:
        return {resource: format_nanos(resource, amount) for resource, amount in nanos.items()}

    return {
        "metadata": {
            "name": quota.name,
            "namespace": quota.spec.namespace,
            "labels": dict(quota.labels),
            "annotations": dict(quota.annotations),
        },
        "spec": {"min": written(quota.min), "max": written(quota.max)},
        "status": {"used": written(quota.used)},
    }


def _grow_pools(scene: Scene, quotas: QuotaIndex, added: Sequence[Node]) -> None:
    if added:
        for profile in scene.snapshot.profiles:
            root = quotas.get(profile.quota_name)
            if root and root.spec.pool_capacity is not None:
                grown = scene.reader.quota(
                    root_quota(profile, [*scene.snapshot.nodes, *added])
                ).spec
                quotas.put(
                    root._replace(
                        spec=root.spec._replace(
                            min=grown.min,
                            pool_capacity=grown.pool_capacity,
                            pool_grows_to=grown.pool_grows_to,
                        )
                    )
                )
