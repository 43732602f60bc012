"""The PriorityClasses. Only pods from files need them: a stored pod has its priority."""

import msgspec

from quotagate.api.objects import Fields, Metadata
from quotagate.api.pods.pod import SYSTEM_PRIORITIES
from quotagate.kube.resources import PRIORITY_CLASSES
from quotagate.state.store import EngineHolder, Store


class PriorityClass(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    value: int = 0
    global_default: bool = False
    preemption_policy: str | None = None


class PriorityClassStore(Store[PriorityClass]):
    def __init__(self, holder: EngineHolder) -> None:
        super().__init__(PRIORITY_CLASSES, PriorityClass, holder)
        self._classes = {name: PriorityClass(value=n) for name, n in SYSTEM_PRIORITIES.items()}

    def put(self, key: str, stored: PriorityClass) -> None:
        self._classes[key] = stored

    def drop(self, key: str) -> None:
        self._classes.pop(key, None)

    def named(self, name: str | None) -> PriorityClass | None:
        """With no name, the global default."""
        defaults = (each for each in reversed(self._classes.values()) if each.global_default)
        return self._classes.get(name) if name else next(defaults, None)
