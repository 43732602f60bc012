"""How pods get onto the books: seen by the watch, reserved in the webhook, or resized."""

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.flavors import with_flavors
from quotagate.engine.cache.nodes import fits
from quotagate.engine.cache.pods import PodRecord, Start, State
from quotagate.engine.cycle.admit import book, releases_for
from quotagate.engine.cycle.evictor import Evictor
from quotagate.engine.cycle.ungated import UngatedPods
from quotagate.engine.fit.admission import fit
from quotagate.engine.fit.nodes import place
from quotagate.engine.fit.quota import growth_limit
from quotagate.engine.fit.request import requests_of
from quotagate.engine.fit.verdict import Assignment
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import larger
from quotagate.engine.model.decisions import Limit, Release
from quotagate.engine.model.objects import FINISHED, Pod, Stage
from quotagate.engine.queue.pending import Queue

_NOT_ADMITTED = (Stage.GATED, Stage.UNMANAGED)
# The API server gives up on a write after this long.
_REQUEST_TIMEOUT = 60


class Intake:
    def __init__(self, cache: Cache, queue: Queue, evictor: Evictor) -> None:
        self._cache = cache
        self._evictor = evictor
        self._queue = queue
        # Pods that got in with no room booked for them, or with too little.
        self.suspects: dict[PodRecord, None] = {}
        # Since when this engine has been the one that decides, if it is.
        self.in_charge_since: float | None = None
        self.ungated = UngatedPods(cache, queue.backoff, evictor)

    def see(self, pod: Pod) -> None:
        """Take in a pod as the watch shows it."""
        cache, in_charge = self._cache, self.in_charge_since is not None
        record = cache.ledger.records.get(pod.uid)
        reserved = self._settle_tickets(pod) if record is None and pod.tickets else None
        if pod.stage in FINISHED and pod.gang is None:
            self.remove(pod.uid)
            return
        if pod.tickets and pod.node:
            # They have done their work, and would be a tenth of what a running pod takes to keep.
            pod = pod._replace(tickets=())
        if record is None:
            record = self._add(pod, reserved, in_charge=in_charge)
        elif pod == record.pod:
            return
        else:
            if self._is_a_late_release(record, pod):
                self.suspects[record] = None
            self._update(record, pod)
        if record.admitted_at is None and pod.stage not in _NOT_ADMITTED:
            record.admitted_at = min(pod.since or cache.now, cache.now)
        cache.refresh(record)
        if self.ungated.note(record) and in_charge:
            self.suspects[record] = None
        if record.state is State.RELEASED and record.start is None and cache.policy.check_nodes:
            # Somebody else released it: keep room for it somewhere until it lands.
            places = place(requests_of(cache, (record,))[0], WhatIf(cache), at_once=True)
            record.start = Start(None, places[record] if places else None)
            cache.refresh(record)

    def remove(self, uid: str) -> None:
        cache = self._cache
        if record := cache.ledger.records.get(uid):
            self._note_end(record)
            self.suspects.pop(record, None)
            self.ungated.forget(record)
            self._evictor.insisted.pop(record, None)
            cache.remove(record)

    def reserve(self, pod: Pod) -> Release | None:
        """Admit a pod that is being created, if a cycle would and nobody has a say first."""
        cache, queue = self._cache, self._queue
        is_alone = not (pod.gang or pod.topologies)
        if pod.veto or not is_alone or pod.other_gates or pod.uid in cache.ledger.records:
            return None
        record = cache.ledger.new_record(
            pod if pod.stage is Stage.GATED else pod._replace(stage=Stage.GATED)
        )
        if record.membership.refusal or record.quota in queue.waiters:
            return None
        if cache.moves.steps and cache.moves.room_for([record]):
            return None
        cache.ledger.add(record)
        cache.assumed[record] = None
        cache.refresh(record)
        held = cache.reservations.against_borrowers
        # One that names its node has no use for a node to come, which could be of another flavor.
        may_grow = pod.node is None
        verdict = fit((record,), WhatIf(cache), for_loans=held, may_grow=may_grow)
        if isinstance(verdict, Assignment) and (doubtful := queue.doubtful_room(verdict)):
            verdict = fit((record,), WhatIf(cache, doubtful), for_loans=held, may_grow=may_grow)
        if isinstance(verdict, Assignment) and not _needs_a_cycle(verdict):
            releases = releases_for(verdict)
            if not releases[record].avoid:
                record.promised = (pod.charge, cache.now + cache.policy.reservation_timeout)
                book(verdict, releases, keep=False)
                return releases[record]
        cache.remove(record)
        return None

    def resize(self, pod: Pod, *, dry_run: bool) -> Limit | None:
        """Check a pod's growth, and book it ahead of the watch if it is allowed."""
        cache = self._cache
        record = cache.ledger.records.get(pod.uid)
        if record is None:
            # The watch has not shown the pod yet. All that is certain is its new size.
            record = cache.ledger.new_record(pod)
            is_gated = pod.stage is Stage.GATED
            return None if is_gated else growth_limit(cache, record, pod.charge)
        charge = with_flavors(pod.charge, record.flavors)
        growth = {r: more for r, n in charge.items() if (more := n - record.amounts.get(r, 0)) > 0}
        if record.is_admitted and (limit := growth_limit(cache, record, growth)):
            return limit
        if growth and not dry_run:
            amounts = larger(record.promised[0] if record.promised else {}, pod.charge)
            record.promised = (amounts, cache.now + cache.policy.reservation_timeout)
            cache.refresh(record)
        return None

    def _add(self, pod: Pod, reserved: PodRecord | None, *, in_charge: bool) -> PodRecord:
        cache = self._cache
        cache.ledger.add(record := cache.ledger.new_record(pod))
        cache.wins.note_arrival(record)
        if pod.fast and in_charge and not _was_covered(record, reserved):
            self.suspects[record] = None
        if reserved is not None and pod.stage is Stage.RELEASED:
            record.start, record.flavors = reserved.start, reserved.flavors
        return record

    def _is_a_late_release(self, record: PodRecord, pod: Pod) -> bool:
        """The last leader's, stored after we had listed the pods. Any later, it is an admin's."""
        since = self.in_charge_since
        is_new_in_charge = since is not None and self._cache.now < since + _REQUEST_TIMEOUT
        was_gated = record.admitted_at is None and record.pod.stage is Stage.GATED
        return is_new_in_charge and was_gated and pod.stage is Stage.RELEASED

    def _update(self, record: PodRecord, pod: Pod) -> None:
        cache, old = self._cache, record.pod
        if pod.stage in FINISHED and old.stage not in FINISHED:
            self._note_end(record)
        elif (pod.charge, pod.quota, pod.priority) != (old.charge, old.quota, old.priority):
            cache.wins.demand_changed(record.quota)
        if old.gang != pod.gang:
            cache.gangs.file(record, gone=True)
        if record.admitted_at is None and not record.nomination and old.placement != pod.placement:
            record.flavors = ()
        if record.promised and fits(record.promised[0], pod.charge):
            record.promised = None
        cache.ledger.replace_pod(record, pod)

    def _note_end(self, record: PodRecord) -> None:
        wins = self._cache.wins
        if record.state is State.GATED and record.pod.gang:
            # Suspending a job also deletes its waiting members, and they too come back.
            if wins.has_history(record.quota):
                wins.expect_back(record)
        elif not (
            record.evicted_at or record.pod.stage in FINISHED or record in self._cache.assumed
        ):
            wins.note_demand(record)

    def _settle_tickets(self, pod: Pod) -> PodRecord | None:
        """Refund what was reserved for the pod. Returns the newest of those reservations."""
        cache, newest = self._cache, None
        for record in map(cache.ledger.records.get, pod.tickets):
            if record and record in cache.assumed and record.pod.namespace == pod.namespace:
                cache.remove(newest := record)
        return newest


def _needs_a_cycle(fits: Assignment) -> bool:
    """A loan waits its turn. Before a node is asked for, a borrower may have to give room back."""
    return bool(fits.entitlement.beyond_share or (fits.for_growth and fits.request.needs))


def _was_covered(record: PodRecord, reserved: PodRecord | None) -> bool:
    return not record.is_managed or (
        reserved is not None
        and reserved.quota is record.quota
        and fits(record.pod.charge, reserved.amounts)
    )
