"""The pods that refer to other objects, kept so that they can be read again when those change."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from quotagate.api import keys
from quotagate.api.devices.naming import CLASS_SUFFIX
from quotagate.api.objects import PodObject
from quotagate.api.pods.admission_annotation import read_stamp
from quotagate.api.related import CLAIM, CLASS, SLICE, TEMPLATE, Joined, Reference
from quotagate.engine.model.objects import FINISHED, Pod, Stage
from quotagate.service import clock
from quotagate.state.store import EngineHolder

# Without these a pod's size is unknown. Without the others, only where it can run.
_SIZING = (CLASS, SLICE, CLAIM, TEMPLATE)


class Dependents:
    """Keyed by UID."""

    def __init__(self, holder: EngineHolder, on_first_use: Callable[[str], None]) -> None:
        """`on_first_use` is told each kind that a pod refers to."""
        # What the authors of pods should hear about their claims.
        self.notes: dict[str, list[str]] = {}
        # Admitted pods whose claim was then replaced by a larger one.
        self.outgrown: set[str] = set()
        # The kinds that we may not list or watch.
        self.forbidden: set[str] = set()
        self._holder, self._on_first_use = holder, on_first_use
        # Pickled: a decoded pod is large, and keeps the whole page that it was listed in.
        self._pods: dict[str, tuple[bytes, set[Reference]]] = {}
        self._users: dict[Reference, set[str]] = defaultdict(set)
        self._asked: dict[str, Counter[str]] = {}

    def __contains__(self, uid: str) -> bool:
        return uid in self._pods

    def stored(self, uid: str) -> PodObject:
        pod: PodObject = pickle.loads(self._pods[uid][0])
        return pod

    def refer_to(self, reference: Reference) -> bool:
        return reference in self._users

    def references_to(self, kind: str) -> list[Reference]:
        return [each for each in self._users if each[0] == kind]

    def on(self, references: Iterable[Reference]) -> set[str]:
        return {uid for each in references for uid in self._users.get(each, ())}

    def follow(
        self, pod: Pod, stored: PodObject, joined: Joined | None, *, has_devices: bool
    ) -> Pod:
        """Returns the pod as the engine is to see it."""
        uid = pod.uid
        if not joined or not joined.references or pod.stage in FINISHED:
            self.forget(uid)
            return pod
        self._unlink(uid)
        self._pods[uid] = pickle.dumps(stored), joined.references
        for reference in joined.references:
            if reference not in self._users:
                self._on_first_use(reference[0])
            self._users[reference].add(uid)
        if unread := [k for k, _ in joined.references if k in _SIZING and k in self.forbidden]:
            rule = f"quotagate may not list and watch {min(unread)} objects"
            pod = pod._replace(veto=f"its devices cannot be counted, as {rule}; check its RBAC")
        if joined.notes:
            self.notes[uid] = joined.notes
        if not stored.spec.resource_claims:
            return pod
        if not has_devices and (limited := self._limited_class(pod)):
            rule = "the cluster does not serve resource.k8s.io/v1, which needs Kubernetes 1.34"
            return pod._replace(veto=f"its claims cannot be counted toward {limited}: {rule}")
        stamp = read_stamp(stored.metadata.annotations.get(keys.ADMISSION, ""))
        if stamp.claimed and uid not in self._asked:
            # Its claim may have been replaced while no replica was watching.
            self._asked[uid] = Counter(dict(stamp.claimed))
        return self._check_size(pod, joined)

    def claimed_by(self, uid: str) -> tuple[tuple[str, int], ...]:
        """By device class, what the pod's claims asked for when it was admitted."""
        return tuple(sorted(self._asked.get(uid, {}).items()))

    def forget(self, uid: str) -> None:
        self._unlink(uid)
        self._asked.pop(uid, None)
        self.outgrown.discard(uid)

    def _check_size(self, pod: Pod, joined: Joined) -> Pod:
        """A claim's spec cannot change, but until it is allocated the claim can be replaced."""
        engine, before = self._holder.engine, self._asked.get(pod.uid)
        if joined.asked is None:
            # An admitted pod keeps its room, so that the claim can come back within the max.
            if before is not None and (known := engine.pod(pod.uid)) and self._is_admitted(pod):
                sizes = ("requests", "charge", "shared_claims", "parts", "uses")
                return pod._replace(**{name: getattr(known.as_read, name) for name in sizes})
        elif before is not None and joined.asked - before and self._is_admitted(pod):
            self.outgrown.add(pod.uid)
        else:
            self.outgrown.discard(pod.uid)
            self._asked[pod.uid] = joined.asked
        return pod

    def _limited_class(self, pod: Pod) -> str | None:
        engine = self._holder.engine
        spec = engine.quotas.get(engine.membership(pod.namespace, pod.quota).quota)
        return (
            next((name for name in spec.max if name.endswith(CLASS_SUFFIX)), None) if spec else None
        )

    def _is_admitted(self, pod: Pod) -> bool:
        engine = self._holder.engine
        if pod.exempt or not engine.membership(pod.namespace, pod.quota).gated:
            return False
        if pod.stage is not Stage.GATED:
            return pod.stage is not Stage.UNMANAGED
        # Its release may be on the way.
        return engine.pod(pod.uid) is not None and engine.why(pod.uid, clock.now()) is None

    def _unlink(self, uid: str) -> None:
        self.notes.pop(uid, None)
        for reference in self._pods.pop(uid, (b"", ()))[1]:
            self._users[reference].discard(uid)
            if not self._users[reference]:
                del self._users[reference]
