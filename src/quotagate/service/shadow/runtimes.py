"""Our runtimes against those that Koordinator has written on the quotas."""

import asyncio
import logging
import time
from collections.abc import Iterator

import msgspec

from quotagate.api import keys
from quotagate.api.annotations import parse_resource_list
from quotagate.api.quotas.columns import is_our_runtime
from quotagate.common.errors import InputError
from quotagate.common.quantities import to_amounts
from quotagate.engine.model.amounts import Amount, Amounts, format_amount
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.kube.objects import Json
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.text import Family, pieces_of
from quotagate.service.tasks import Pacer

log = logging.getLogger(__name__)

MOST_LISTED = 1000
_PAUSE_SECONDS = 2
# With many quotas, comparing takes at most this part of the time.
_DUTY = 0.05
_DIFFERENCE = "quotagate_shadow_runtime_difference"
_COMPARED = "quotagate_shadow_compared_quotas"


class Difference(msgspec.Struct, frozen=True):
    quota: str
    resource: str
    quotagate: Amount
    koordinator: Amount


class Runtimes:
    """Koordinator writes a moment after each change, so a difference must be seen twice."""

    def __init__(self, state: LiveState) -> None:
        self._state = state
        self._compared = 0
        self._seen: set[Difference] = set()
        self._lasting: list[Difference] = []

    async def run(self) -> None:
        while True:
            started = time.monotonic()
            if self._state.current:
                await self._compare()
            await asyncio.sleep(max(_PAUSE_SECONDS, (time.monotonic() - started) / _DUTY))

    def report(self) -> Json:
        return {
            "compared": self._compared,
            "differing": len({each.quota for each in self._lasting}),
            "differences": self._lasting[:MOST_LISTED],
        }

    async def gauges(self) -> list[bytes]:
        compared = Family(_COMPARED, "Quotas on which Koordinator has written a runtime.")
        differences = Family(_DIFFERENCE, "Our runtime minus Koordinator's, where they differ.")
        pacer = Pacer()
        for each in self._lasting:
            differences.add(
                each.quotagate - each.koordinator, quota=each.quota, resource=each.resource
            )
            await pacer.breathe()
        return pieces_of([compared.add(self._compared), differences])

    async def _compare(self) -> None:
        found, compared, pacer = list[Difference](), 0, Pacer()
        for name in sorted(self._state.quota_names().difference(RESERVED_QUOTAS)):
            if (theirs := self._written(name)) is not None:
                compared += 1
                found += self._differences(name, theirs)
            await pacer.breathe()
        lasting, told = [each for each in found if each in self._seen], set(self._lasting)
        self._compared, self._seen, self._lasting = compared, set(found), lasting
        for each in lasting:
            if each not in told:
                _tell(each)
            await pacer.breathe()

    def _written(self, name: str) -> Amounts | None:
        quota = self._state.quotas.get(name)
        if quota is None or not (text := quota.annotations.get(keys.RUNTIME)):
            return None
        try:
            runtime = to_amounts(parse_resource_list(text))
        except InputError:
            return None
        return None if is_our_runtime(quota.annotations, runtime) else runtime

    def _differences(self, name: str, theirs: Amounts) -> Iterator[Difference]:
        engine = self._state.engine
        ours = engine.runtime(name) if name in engine.quotas else {}
        for resource in sorted(ours):
            if ours[resource] != theirs.get(resource, 0):
                yield Difference(name, resource, ours[resource], theirs.get(resource, 0))


def _tell(each: Difference) -> None:
    ours, theirs = (format_amount(each.resource, n) for n in (each.quotagate, each.koordinator))
    message = "the %s runtime of quota %s would be %s, and Koordinator has written %s"
    log.warning(
        message,
        each.resource,
        each.quota,
        ours,
        theirs,
        extra=msgspec.to_builtins(each, enc_hook=float),
    )
