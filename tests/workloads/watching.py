"""Owners and pods, shown to the registry as watches would."""

import itertools

from quotagate.api.objects import PodObject, typed
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from quotagate.workloads.owner_relations import owner_key
from quotagate.workloads.registry import Sight, Workloads
from tests.support.cluster import objects
from tests.support.manifests.owners import (
    owned,
)
from tests.support.owners import owner_from

READER = build_reader(Values())
MARK = "quotagate.io/suspended"


class Watch:
    def __init__(self):
        self.pods = {}
        self.workloads = Workloads(READER, self.pods.get, lambda *_: Sight.WATCHED)

    def show(self, *manifests):
        for manifest in manifests:
            if manifest["kind"] == "Pod":
                stored = typed(manifest, PodObject)
                changed = self.workloads.set_pod(READER.pod(stored), stored)
            else:
                read = owner_from(manifest, READER)
                changed = self.workloads.set_owner(self.key(read), read)
            changed += itertools.chain.from_iterable(self.workloads.refresh())
            self.pods.update((pod.uid, pod) for pod in changed)
        return self

    def delete(self, manifest):
        changed = self.workloads.remove_owner(self.key(owner_from(manifest, READER)))
        self.pods.update((pod.uid, pod) for pod in changed)

    def key(self, read):
        return owner_key(read.kind.resource, read.namespace, read.name)


def stored(manifest, created="2026-01-01T00:00:00Z"):
    manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "creationTimestamp": created}
    return manifest


def pod(name, quota=None, parent=None, *, released=False, spec=None, **options):
    gates = {} if released else {"schedulingGates": [{"name": objects.GATE}]}
    made = objects.pod(name, quota, spec=gates | (spec or {}), **options)
    made["metadata"]["annotations"]["quotagate.io/admission"] = "1;gated;"
    made = stored(made | {"apiVersion": "v1", "kind": "Pod"}, "2026-01-01T01:00:00Z")
    return owned(made, parent) if parent else made
