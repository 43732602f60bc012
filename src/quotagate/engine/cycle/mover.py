"""Carrying out a plan's moves.

    planned   each pod has notice, and a placeholder on its new node
    evicted   the placeholder holds its quota room too, and the replacement takes it over
    ready     the next pod of that owner may go; a job's pods do not wait for this

Nothing of it must outlive a restart. A replacement then queues like any new pod.
"""

from quotagate.engine.cache.moves import STEP_SECONDS, Move, Step
from quotagate.engine.cache.nodes import fits, footprint
from quotagate.engine.cache.pods import PodRecord, Start
from quotagate.engine.cache.reservations import Nomination
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cache.wins import Tier
from quotagate.engine.cycle.evictor import Evictor, leaver
from quotagate.engine.cycle.placeholders import placeholder_for
from quotagate.engine.cycle.plan_evictions import room_for
from quotagate.engine.fit.quota import entitlement_of
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.decisions import Cause, Evict, Notice
from quotagate.engine.model.objects import Pod, PodTemplate
from quotagate.engine.model.wording import Text, some_of
from quotagate.engine.preemption.movable import budgets_allow, could_come_back, goes_one_at_a_time
from quotagate.engine.preemption.plans import Plan
from quotagate.engine.preemption.rules import tier_of
from quotagate.engine.queue.pending import Queue


class Mover:
    def __init__(self, queue: Queue, evictor: Evictor) -> None:
        self._cache, self._queue, self._evictor = queue.cache, queue, evictor
        # By owner: when its oldest step ends.
        self.timers: Timers[str] = Timers()

    def reserve(self, nomination: Nomination) -> None:
        """Keeps each pod's new node. Its quota room is its own until it is evicted."""
        cache = self._cache
        for move in nomination.moves:
            for record, node in move.places.items():
                pod = record.pod
                template = PodTemplate(pod.requests, NOTHING, pod.placement)
                like = placeholder_for(pod, "", template)._replace(
                    name=f"the replacement of {pod.name}", gang=None, max_run_time=None
                )
                placeholder = cache.add_placeholder(like, replaces=record)
                placeholder.admitted_at, placeholder.start = cache.now, Start(None, node)
                cache.reservations.add_ready({placeholder: node}, None)
                cache.refresh(placeholder)
                nomination.destinations[record] = placeholder

    def holds(self, nomination: Nomination, plan: Plan) -> bool:
        """Whether its workload still has the right, and each move is still needed and possible."""
        cache = self._cache
        (view := WhatIf(cache)).lift(nomination)
        if tier_of(plan.request, entitlement_of(plan.request, view)) > Tier.SCARCE_MIN:
            return False
        (cleared := WhatIf(cache)).use_surplus(nomination)
        return all(
            self._is_needed(move, nomination, cleared)
            and all(self._can_move(record, nomination) for record in move.places)
            for move in nomination.moves
        )

    def next_move(self, nomination: Nomination) -> Move | None:
        cache = self._cache
        for move in nomination.moves:
            first = next(iter(move.places))
            if goes_one_at_a_time(first) and self._is_under_way(move.owner, first):
                continue
            if budgets_allow(cache, tuple(move.places)):
                return move
        return None

    def awaits_its_turn(self, nomination: Nomination) -> bool:
        """Until a replacement is ready, or a budget shows that it is. False once that is late."""
        cache = self._cache
        if any(move.owner in cache.moves.steps for move in nomination.moves):
            nomination.stalled_at = None
        elif nomination.stalled_at is None:
            nomination.stalled_at = cache.now
        elif nomination.stalled_at + STEP_SECONDS <= cache.now:
            for move in nomination.moves:
                cache.moves.give_up_on(move.owner, cache.now)
            return False
        stalled_at = nomination.stalled_at
        cache.reservations.timers.set(nomination, stalled_at and stalled_at + STEP_SECONDS)
        return True

    def evict(self, move: Move, nomination: Nomination) -> Evict:
        cache, (grounds, for_pod) = self._cache, self._why(move, nomination)
        nomination.moves.remove(move)
        placeholders = [nomination.destinations.pop(record) for record in move.places]
        leavers = tuple(
            leaver(record)._replace(to_node=placeholder.slot and placeholder.slot.node)
            for record, placeholder in zip(move.places, placeholders, strict=True)
        )
        is_gang = leavers[0].pod.gang is not None
        moved_at = cache.moves.note_move(move.owner, cache.ledger.next_number(), cache.now)
        eviction = Evict(leavers, Cause.MOVED, grounds, for_pod, is_gang, moved_at=moved_at)
        for record in move.places:
            record.mark_as_victim(None, nomination.due, cache.now)
        nomination.victims = tuple(r for r in nomination.victims if r not in move.places)
        cache.reservations.to_rebook[nomination] = None
        self._evictor.evict(eviction, insist=is_gang, is_reclaim=True)
        for record, placeholder in zip(move.places, placeholders, strict=True):
            placeholder.flavors = record.flavors
            cache.ledger.replace_pod(
                placeholder, placeholder.pod._replace(charge=record.pod.charge)
            )
            cache.refresh(placeholder)
        ends = cache.now + max(record.pod.grace for record in move.places) + STEP_SECONDS
        cache.moves.steps.setdefault(move.owner, []).append(Step(placeholders, ends))
        self.timers.no_later_than(move.owner, ends)
        return eviction

    def notice(self, record: PodRecord, nomination: Nomination) -> Notice:
        move = next(move for move in nomination.moves if record in move.places)
        return Notice(nomination.due, Cause.MOVED, *self._why(move, nomination))

    def follow_steps(self) -> None:
        """Ends those that are done, or whose pod stays after all, or whose time is up."""
        cache, moves = self._cache, self._cache.moves
        for owner, steps in list(moves.steps.items()):
            for step in list(steps):
                if self._has_failed(step):
                    moves.give_up_on(owner, cache.now)
                elif not (step.is_done or step.was_refused):
                    continue
                steps.remove(step)
                for placeholder in step.placeholders:
                    cache.remove(placeholder)
                cache.signal(moves)
            self.timers.set(owner, min((step.ends for step in steps), default=None))
            if not steps:
                del moves.steps[owner]

    def forget_steps(self) -> None:
        cache = self._cache
        while cache.moves.steps:
            owner, steps = cache.moves.steps.popitem()
            self.timers.set(owner, None)
            for placeholder in (each for step in steps for each in step.placeholders):
                cache.remove(placeholder)

    def _has_failed(self, step: Step) -> bool:
        is_lost = any(not record.is_admitted or record.is_terminating for record in step.successors)
        return not step.is_done and (is_lost or step.ends <= self._cache.now)

    def _is_under_way(self, owner: str, record: PodRecord) -> bool:
        """A replica may also be missing since before a restart."""
        others = self._cache.deployments.replicas_of(record)
        is_short = any(r.is_admitted and not (r.is_ready or r.is_terminating) for r in others)
        return is_short or owner in self._cache.moves.steps

    def _is_needed(self, move: Move, nomination: Nomination, cleared: WhatIf) -> bool:
        nodes, own = self._cache.nodes.by_name, set(nomination.nodes.values())
        taken = Load(move.places).nodes.items()
        return any(name in own and not fits(n, cleared.free_on(nodes[name])) for name, n in taken)

    def _can_move(self, record: PodRecord, nomination: Nomination) -> bool:
        cache, placeholder = self._cache, nomination.destinations[record]
        info = cache.nodes.by_name.get(placeholder.slot.node) if placeholder.slot else None
        has_room = (
            info is not None
            and info.bit & cache.allowed_nodes(record)
            and all(info.later[resource] >= 0 for resource in footprint(record.requests))
        )
        asked_at = min(each.pod.queued_at or each.pod.created for each in nomination.workload)
        return (
            bool(has_room)
            and could_come_back(cache, record)
            and cache.moves.is_movable(record) is not False
            and not self._is_the_last_replica(record)
            and not cache.moves.has_had_its_turn(record, asked_at, cache.now)
        )

    def _is_the_last_replica(self, record: PodRecord) -> bool:
        """The others may have been reclaimed, or have failed, since the move was planned."""
        cache, pod = self._cache, record.pod
        if not pod.deployment or cache.moves.is_movable(record):
            return False
        others = (each for each in cache.deployments.replicas_of(record) if each is not record)
        has_another = any(each.is_admitted and not each.is_terminating for each in others)
        return not (has_another or pod.owner_key in cache.moves.steps)

    def _why(self, move: Move, nomination: Nomination) -> tuple[Text, Pod | None]:
        slots = (nomination.destinations[record].slot for record in move.places)
        nodes = some_of(sorted({slot.node for slot in slots if slot}))
        opening, for_pod = room_for(nomination.workload[0])
        cause = (
            f": quota {nomination.quota.name} is within its min, but the free room is scattered. "
            f"Room for its replacement is reserved on {nodes}"
        )
        return (opening, cause), for_pod
