"""Leader election on a Lease. Only this machine's monotonic clock is trusted."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from enum import Enum, auto

from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError, KubeError
from quotagate.kube.objects import Json
from quotagate.kube.resources import LEASES
from quotagate.kube.watcher import Applied, Event, Watcher

log = logging.getLogger(__name__)

# Any other value, such as a later format's, reads as unsettled, which is always safe.
_HANDOVER = "quotagate.io/handover"
_SETTLED = "v1:settled"
# A leader acts for this part of the duration after a renewal. The rest lets its last writes land.
_ACTING_SHARE = 2 / 3
_RESIGN_SECONDS = 3


class Succession(Enum):
    FIRST = auto()  # Nobody held the lease before.
    CLEAN = auto()  # The last leader settled its work and handed over.
    UNCLEAN = auto()  # It crashed, lapsed or left early, so work of its own may still land.


class Elector:
    """`on_change` gets a Succession when a term starts, and None when it ends.

    No two live processes may share an `identity`. One that restarts under its old identity takes
    its lease back without waiting.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        namespace: str,
        identity: str,
        on_change: Callable[[Succession | None], None],
        *,
        duration: float = 12,
    ) -> None:
        self.identity = identity
        self.holder = ""  # Who led when we last looked.
        self._client = replace(client, attempts=1, timeout=duration / 4)
        # How long a successor waits, after our last moment of acting, for our writes to land.
        self.landing_seconds = duration * (1 - _ACTING_SHARE)
        self._name = name
        self._namespace = namespace
        self._on_change = on_change
        self._duration = duration
        self._watcher = Watcher(
            client, LEASES, Json, self._notice, namespace=namespace, fields=f"metadata.name={name}"
        )
        self._in_term = False
        self._acting_until = 0.0
        self._seen: Json | None = None
        self._free_at = 0.0
        self._failing = False
        self._resigned = False
        self._wake = asyncio.Event()
        self._turn = asyncio.Lock()

    def is_leading(self) -> bool:
        """Ask at the moment of acting: this turns false on time even if nothing else has run."""
        return time.monotonic() < self._acting_until

    async def run(self) -> None:
        """Campaign and renew until `resign`. If cancelled instead, leave the lease to expire."""
        watching = asyncio.create_task(self._watcher.run())
        try:
            while not self._resigned:
                self._wake.clear()
                async with self._turn:
                    await self._try_turn()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._pause()):
                        await self._wake.wait()
        finally:
            watching.cancel()
            self._end_term()
            await asyncio.wait([watching])

    async def resign(self, *, settled: bool = True) -> None:
        """Stop for good and free the lease, so that a successor starts at once."""
        settled = settled and self.is_leading()
        self._resigned = True
        self._end_term()
        self._wake.set()
        try:
            async with asyncio.timeout(_RESIGN_SECONDS), self._turn:
                lease = await self._client.find(LEASES, self._name, self._namespace)
                if lease and _holder(lease) == self.identity:
                    lease["spec"]["holderIdentity"] = ""
                    if settled:
                        lease["metadata"].setdefault("annotations", {})[_HANDOVER] = _SETTLED
                    await self._client.replace(LEASES, lease)
        except (KubeError, TimeoutError) as error:
            log.warning("could not free the lease, which will expire: %s", str(error) or "timeout")

    def _notice(self, event: Event[Json]) -> None:
        if not isinstance(event, Applied) or _holder(event.object) != self.holder:
            self._wake.set()

    def _pause(self) -> float:
        deadline = self._acting_until if self._in_term else self._free_at
        remaining = deadline - time.monotonic()
        interval = self._duration / 8
        return min(interval, remaining) if remaining > 0 else interval

    async def _try_turn(self) -> None:
        if not self.is_leading():
            self._end_term()
        limit = self._acting_until - time.monotonic() if self._in_term else self._duration / 2
        try:
            async with asyncio.timeout(limit):
                await self._take_turn()
            self._failing = False
        except (KubeError, TimeoutError) as error:
            lost_race = isinstance(error, ApiError) and error.status == 409
            if not lost_race and not self._failing:
                log.warning("cannot reach the lease, still trying: %s", str(error) or "timeout")
                self._failing = True
        if not self.is_leading():
            self._end_term()

    async def _take_turn(self) -> None:
        lease = await self._client.find(LEASES, self._name, self._namespace)
        succession = self._observe(lease)
        if succession is None:
            self._end_term()
            return
        started = time.monotonic()
        claim = self._claim(lease)
        await (self._client.replace if lease else self._client.create)(LEASES, claim)
        self._seen, self.holder = claim["spec"], self.identity
        if not self.is_leading():
            self._end_term()
        if self._resigned:
            return
        self._acting_until = started + self._duration * _ACTING_SHARE
        if not self._in_term and self.is_leading():
            self._in_term = True
            self._on_change(succession)

    def _observe(self, lease: Json | None) -> Succession | None:
        """How we would come to hold the lease now, or None while it is another's."""
        now = time.monotonic()
        if lease is None and self._seen is None:
            return Succession.FIRST
        # A deleted lease changes nothing here: its holder may still be acting.
        if lease is not None and (spec := lease.get("spec", {})) != self._seen:
            self._seen, self.holder = dict(spec), _holder(lease)
            self._free_at = now + spec.get("leaseDurationSeconds", self._duration)
        if self.holder:
            return (
                Succession.UNCLEAN if self.holder == self.identity or now >= self._free_at else None
            )
        handover = lease and lease["metadata"].get("annotations", {}).get(_HANDOVER)
        return Succession.CLEAN if handover == _SETTLED else Succession.UNCLEAN

    def _claim(self, lease: Json | None) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        metadata: Json = (
            lease["metadata"] if lease else {"name": self._name, "namespace": self._namespace}
        )
        metadata.get("annotations", {}).pop(_HANDOVER, None)
        spec = dict(lease.get("spec", {})) if lease else {}
        if spec.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        return {"metadata": metadata, "spec": spec}

    def _end_term(self) -> None:
        self._acting_until = 0
        if self._in_term:
            self._in_term = False
            self._on_change(None)


def _holder(lease: Json) -> str:
    return str(lease.get("spec", {}).get("holderIdentity", ""))
