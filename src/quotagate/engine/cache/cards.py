"""Which GPUs are fitted card by card: those of which some pod wants a part, or certain cards."""

from collections.abc import Iterator

from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.amounts import count_in
from quotagate.engine.model.cards import CardUse
from quotagate.engine.model.objects import Pod


class SplitCards:
    def __init__(self) -> None:
        # By GPU: how many such pods there are.
        self.gpus: dict[str, int] = {}
        # Pods with no node that ask for parts. What those cost changes with the nodes.
        self.with_parts: dict[PodRecord, None] = {}
        self._filed: dict[PodRecord, set[str]] = {}

    def file(self, record: PodRecord, *, gone: bool = False) -> None:
        """After any change to a pod."""
        if record.pod.parts and not (gone or record.pod.node):
            self.with_parts[record] = None
        else:
            self.with_parts.pop(record, None)
        for gpu in self._filed.pop(record, ()):
            count_in(self.gpus, gpu, -1)
        if not gone and (gpus := {use.gpu for use in uses_of(record) if use.is_particular}):
            self._filed[record] = gpus
            for gpu in gpus:
                count_in(self.gpus, gpu, 1)

    def concerns(self, pod: Pod) -> bool:
        return any(map(pod.requests.get, self.gpus))


def uses_of(record: PodRecord) -> Iterator[CardUse]:
    yield from record.pod.uses
    for claim in record.occupied:
        yield from claim.uses
