"""The owners, and the pods that do not stand alone, found by what they depend on."""

from collections.abc import Iterator
from dataclasses import dataclass

from quotagate.engine.model.objects import FINISHED, Pod
from quotagate.workloads import keys
from quotagate.workloads.gang_counts import Addition
from quotagate.workloads.hazards import Risk
from quotagate.workloads.model import Hazard, Owner, Reference
from quotagate.workloads.pod_links import Ties


@dataclass(slots=True)
class Member:
    # As it was read, and as it is with its owners.
    base: Pod
    ties: Ties
    pod: Pod
    # The keys of all that it has looked for.
    links: tuple[str, ...] = ()
    addition: Addition | None = None
    # The owner that it has yet to see.
    missing: Reference | None = None
    has_been_whole: bool = False
    hazards: tuple[Hazard, ...] = ()
    risk: Risk | None = None


class Index:
    def __init__(self) -> None:
        self.owners: dict[str, Owner] = {}
        self.members: dict[str, Member] = {}
        # By the UID of a pod, or the key of an owner, a PodGroup or a Spark application.
        self.linked: dict[str, dict[str, Member]] = {}
        self._drivers: dict[str, str] = {}

    def link(self, member: Member, links: tuple[str, ...]) -> None:
        if links == member.links:
            return
        uid = member.base.uid
        for key in set(member.links).difference(links):
            del self.linked[key][uid]
            if not self.linked[key]:
                del self.linked[key]
        for key in links:
            self.linked.setdefault(key, {})[uid] = member
        member.links = links

    def note_driver(self, pod: Pod) -> None:
        if key := spark_key(pod, "driver"):
            self._drivers.setdefault(key, pod.uid)

    def remove(self, member: Member) -> None:
        base = member.base
        del self.members[base.uid]
        self.link(member, ())
        if (key := spark_key(base)) and self._drivers.get(key) == base.uid:
            del self._drivers[key]

    def under(self, key: str | None) -> list[Member]:
        return list(self.linked[key].values()) if key and key in self.linked else []

    def parent_uid(self, member: Member) -> str | None:
        controller = member.ties.controller
        if controller and controller.kind == "Pod":
            return controller.uid
        return self._drivers.get(spark_key(member.base, "executor") or "")

    def children(self, member: Member) -> list[Member]:
        return self.under(member.base.uid) + self.under(spark_key(member.base, "driver"))

    def kin(self, pod: Pod) -> Iterator[Member]:
        """The pods that would die with it."""
        return (
            child
            for child in self.linked.get(pod.uid, {}).values()
            if child.base.namespace == pod.namespace and child.base.stage not in FINISHED
        )


def group_key(group: str) -> str:
    return f"{group}/PodGroup"


def spark_key(pod: Pod, role: str | None = None) -> str | None:
    """That of its Spark application. Given a role, only if the pod has it."""
    application = pod.labels.get(keys.SPARK_APP)
    if not application or (role and pod.labels.get(keys.SPARK_ROLE) != role):
        return None
    return f"{pod.namespace}/{application}/spark"
