"""A gang that keeps being evicted stops borrowing for a while, or it would only lose more work."""

from typing import NamedTuple

from quotagate.engine.cache.pods import Workload
from quotagate.engine.fit.verdict import Blocked, Signal, Verdict
from quotagate.engine.model.amounts import is_device
from quotagate.engine.model.decisions import FOR_LACK_OF_ROOM, Reason, Wait
from quotagate.engine.model.wording import instant
from quotagate.engine.queue.backoff import BackoffTable

# A shorter run loses too little to count.
_SHORTEST_RUN = 1800
_LONGEST_BACKOFF = 8 * 3600
_REMEMBERED = 24 * 3600


class Restarted(NamedTuple):
    gang: str


def note_reclaim(backoff: BackoffTable, gang: Workload, now: float) -> None:
    """The second time it waits for as long as it had run. That doubles each further time."""
    began, key = max(record.pod.since or now for record in gang), Restarted(gang[0].gang_key or "")
    # An eviction that was refused, and is made again, ends the same run.
    is_noted = key in backoff.entries and (backoff.entries[key].wait.due or 0) > began
    if is_noted or (ran := now - began) < _SHORTEST_RUN:
        return
    before = backoff.times(key)
    until = now + (backoff.next_length(key, ran / 2, _LONGEST_BACKOFF) if before else 0)
    text = (
        f"it has been evicted {before + 1} times in a row, so it does not borrow until "
        f"{instant(until)}"
    )
    advice = "ask for less, or ask an admin for a higher min or a window"
    backoff.set(key, Wait(Reason.BACKING_OFF, text, due=until, advice=advice), remember=_REMEMBERED)


def unless_backing_off(backoff: BackoffTable, verdict: Verdict) -> Verdict:
    request, beyond = verdict.request, verdict.entitlement.beyond_min
    key = Restarted(request.first.gang_key or "")
    if request.released or not (wait := backoff.get(key, request.cache.now)):
        return verdict
    plain = request.plain_needs
    scarce = [account for account in plain if is_device(account.resource)] or plain
    is_covered = verdict.entitlement.flavor_mins or beyond.keys().isdisjoint(scarce)
    if is_covered or (isinstance(verdict, Blocked) and verdict.reason not in FOR_LACK_OF_ROOM):
        return verdict
    return Blocked(*verdict[:3], wait.reason, (Signal(key), Signal(request.quota)), wait=wait)
