"""Putting an explanation together from a cluster's status. `what_if.py` then adds to it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from quotagate.api.objects import PodObject
from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.engine.model.decisions import QUEUED, Cause
from quotagate.engine.model.objects import DEFAULT_QUOTA, ROOT_QUOTA, Pod
from quotagate.engine.model.wording import instant
from quotagate.explain import events, room
from quotagate.explain.answer import Explanation, Happening, Reclaim
from quotagate.explain.causes import missing_scheduler, pool_conflict, scheduler_complaint
from quotagate.explain.past import Birth, Past
from quotagate.explain.subject import Subject, state_of
from quotagate.explain.victims import announced_eviction
from quotagate.history.plain import as_data
from quotagate.history.records import State, Workload
from quotagate.status.cluster import ClusterStatus
from quotagate.status.queue import UNSAID, QueueEntry
from quotagate.workloads.model import Owner
from quotagate.workloads.names import name_of
from quotagate.workloads.stops import advice
from quotagate.workloads.targets import target_of

_MOST_EVENTS = 10
_RAN_ITS_COURSE = (State.SUCCEEDED, State.FAILED, State.DELETED)


class Evidence(NamedTuple):
    status: ClusterStatus
    # Of the subject's namespace, by UID. None for files, which have no leader and no scheduler.
    pods: Mapping[str, PodObject] | None = None
    # None if they may not be read.
    happenings: Sequence[Happening] | None = ()
    # What the subject's own object says. None if it has none.
    owner: events.OwnObject | None = None
    # The records that have the subject's name.
    history: Sequence[Workload] = ()


class Inquiry:
    """Raises InputError if there is no trace of the subject."""

    def __init__(self, subject: Subject, evidence: Evidence) -> None:
        self.answer = Explanation(
            subject.kind.lower(), subject.name, subject.namespace, subject.kind
        )
        self.evidence, self._subject = evidence, subject
        self._status, self._state = evidence.status, evidence.status.state
        self.pods = self._find_pods()
        # Whether the workload's own object is there.
        self._exists = False
        own = {pod.uid for pod in self.pods}
        waiting = ((e, pod) for e in self._status.queue for pod in e.pods if pod.uid in own)
        # The first of its pods in the queue.
        entry, first = next(waiting, (None, None))
        self.first: Pod | None = first
        if subject.kind != "Quota":
            self._describe_workload()
        self._describe_quota(entry)
        self.answer.pods = dict(Counter(map(state_of, self.pods)).most_common())
        self.answer.state = self._summary()
        if entry and self.first:
            self._describe_wait(entry, self.first)
        if not self._status.is_whole:
            self.answer.notes.append(
                "You may not list all pods, nodes and quotas, so this is what quotagate wrote on "
                "those that you can see. With those rights you would also see the arithmetic, who "
                "else holds the room, and the smallest change that helps."
            )

    def _find_pods(self) -> list[Pod]:
        subject, state, tree = self._subject, self._state, self._status.tree
        if subject.kind != "Quota":
            return [pod for pod in state.pods.by_uid.values() if subject.owns(pod, state)]
        if subject.name not in state.engine.quotas or subject.name == ROOT_QUOTA:
            where = "" if self._status.is_whole else " among those that you may read"
            hint = did_you_mean(subject.name, tree.quotas)
            raise InputError(f"no quota is named {quoted(subject.name)}{where}{hint}")
        return [pod for name in tree.under([subject.name]) for pod in state.engine.pods(name)]

    def _describe_workload(self) -> None:
        answer, evidence, state = self.answer, self.evidence, self._state
        named = self._subject.workload
        owner = next((o for o in state.workloads.owners.values() if name_of(o) == named), None)
        past = Past(self._subject, evidence.history, self._birth(owner))
        answer.events = [replace(e, of_namesake=past.is_of_namesake(e)) for e in self._happenings()]
        answer.history = list(map(as_data, past.own))
        self._exists = bool(owner or evidence.owner)
        if not (self.pods or answer.events or answer.history or self._exists):
            raise self._subject.not_found(state)
        if any(each.evictions for each in past.of_namesakes):
            answer.notes.append(
                "An earlier one with this name was evicted: "
                f"quotagate history {answer.kind}/{answer.name} -n {answer.namespace}"
            )
        answer.notes += [*_about_owner(owner), *self._about_pods()]
        answer.eviction = announced_eviction(self.pods, state, evidence.happenings or ())
        answer.cause = missing_scheduler(self.pods, evidence.pods or {})

    def _birth(self, owner: Owner | None) -> Birth | None:
        found = next(iter(self.pods), None) if self._subject.kind == "Pod" else None
        present = found or self.evidence.owner or owner
        return Birth(present.uid, present.created) if present else None

    def _describe_quota(self, entry: QueueEntry | None) -> None:
        answer, engine, tree = self.answer, self._state.engine, self._status.tree
        if self._subject.kind == "Quota":
            answer.quota, answer.namespace = answer.name, engine.quotas[answer.name].namespace
        elif pod := self.first or next(iter(self.pods), None):
            answer.quota = self._quota_of(pod)
        if status := tree.quotas.get(answer.quota or ""):
            answer.path, policies = tree.path(answer.quota), tree.policies
            answer.policies = {name: policies[name] for name in answer.path if name in policies}
            answer.figures = status.columns(sorted(status.spec.max))
            if self._subject.kind == "Quota" and self._status.is_whole and not entry:
                answer.share = room.share(engine, answer.name, status.spec.max)
                answer.holders = room.holders(engine, tree, answer.name, status.spec.max)

    def _describe_wait(self, entry: QueueEntry, pod: Pod) -> None:
        answer, status = self.answer, self._status
        answer.pod, answer.asks = pod.key, dict(pod.charge)
        answer.reason, answer.message, outlook = wait = status.wait_of(pod)
        answer.notes += filter(None, [self._state.workloads.why_no_gang(pod.uid)])
        if wait is UNSAID:
            answer.notes.append("quotagate has given no reason yet. If this lasts, it may be down.")
        if answer.reason in events.RECLAIMS:
            answer.reclaim = Reclaim([], outlook.evicts_at)
        queue = [each for each in status.queue if each.quota == entry.quota]
        # A tenant may have the leader's place of the workload, in place of its own count.
        behind = entry.places[entry.pods.index(pod)] - entry.places[0]
        answer.place = entry.place and entry.place + behind
        answer.queue_length = max(max(each.places[-1], each.place or 0) for each in queue)
        if status.is_whole:
            self._do_the_arithmetic(pod)
            return
        own = status.own_quota(entry.quota)
        if own and own.places:
            answer.queue_length = max(answer.queue_length, own.waiting_pods)
        elif own is None or own.waiting_pods > sum(len(each.pods) for each in queue):
            answer.notes.append("The place in the queue counts this namespace's pods only.")
        same = [p for p in self._state.pods.by_uid.values() if self._quota_of(p) == answer.quota]
        answer.holders = [each for r in sorted(pod.charge) for each in room.largest_pods(same, r)]

    def _do_the_arithmetic(self, pod: Pod) -> None:
        answer, state, tree = self.answer, self._state, self._status.tree
        engine, quota = state.engine, state.engine.quota_of(pod.uid)
        wait = engine.why(pod.uid, state.now()) or QUEUED
        answer.limits = room.binding_limits(tree, wait.limits)
        if not engine.membership(pod.namespace, pod.quota).refusal:
            resources = {limit.resource for limit in wait.limits} or pod.charge.keys()
            answer.share = room.share(engine, quota, resources)
            answer.holders = room.holders_at_limits(engine, tree, wait.limits)
        stored = (self.evidence.pods or {}).get(pod.uid)
        if stored and (complaint := scheduler_complaint(stored)):
            answer.notes.append(f"The scheduler says: {complaint}")
        if unpacked := [name for name in wait.fragmented if name not in engine.packed]:
            answer.notes.append(
                f"The nodes have enough free {', '.join(unpacked)} in all, but it is scattered, "
                "since the scheduler spreads pods. To keep whole nodes free as pods come and go, "
                f"run serve with --pack {','.join(unpacked)}."
            )
        answer.cause = pool_conflict(state, pod, quota) or answer.cause

    def _happenings(self) -> list[Happening]:
        subject, happenings = self._subject, self.evidence.happenings
        if happenings is None:
            self.answer.notes.append("You may not list events here, so evictions are not shown.")
            return []
        own = {pod.name: instant(pod.created) for pod in self.pods}
        pods = self._state.pods.by_uid.values()
        others = {pod.name for pod in pods if pod.namespace == subject.namespace} - own.keys()
        evicted = {each.pod: each.time for each in happenings if each.reason in events.EVICTIONS}
        return [
            # Nobody has had the room of an eviction that is only planned.
            replace(each, needed_by=None) if each.reason == events.PLANNED else each
            for each in happenings
            if each.reason not in events.WAITS
            # Of an earlier pod with the same name, only its eviction is still of interest.
            and (each.reason in events.EVICTIONS or each.time >= own.get(each.pod, ""))
            # The eviction says how the notices before it ended.
            and not (each.reason in events.NOTICES and each.time <= evicted.get(each.pod, ""))
            and (each.pod in own or (each.pod not in others and subject.may_have_owned(each.pod)))
        ][-_MOST_EVENTS:]

    def _about_pods(self) -> Iterator[str]:
        pods, membership = self.pods, self._state.engine.membership
        if not pods and self.evidence.owner:
            yield from self.evidence.owner.notes
        if any(state_of(pod) == "Unmanaged" for pod in pods):
            yield "An unmanaged pod never had our gate, so only the scheduler can say why it waits."
        if self._status.is_whole and any(not membership(p.namespace, p.quota).gated for p in pods):
            yield "A pod outside every quota is counted, but never held or evicted."

    def _summary(self) -> str:
        states = self.answer.pods
        last = self.answer.history[-1] if self.answer.history else {}
        if (
            not states
            and last.get("state") in _RAN_ITS_COURSE
            and last["kind"] == self._subject.kind
        ):
            return str(last["state"]) if self._exists else "Gone"
        own = (each for each in self.answer.events if not each.of_namesake)
        was_evicted = any(each.reason in events.EVICTIONS for each in own) or last.get("evictions")
        if states.keys() <= {"Terminating"} and was_evicted:
            return "Evicted"
        if self.first:
            return state_of(self.first)
        is_gone = self._subject.kind == "Pod" or (last and not self._exists)
        return next(iter(states), "Gone" if is_gone else "NoPods")

    def _quota_of(self, pod: Pod) -> str | None:
        bound = self._state.engine.membership(pod.namespace, pod.quota).quota
        # It may belong to a quota that the user cannot see.
        return pod.quota or (bound if self._status.is_whole or bound != DEFAULT_QUOTA else None)


def _about_owner(owner: Owner | None) -> Iterator[str]:
    if owner and owner.is_stopped:
        yield f"It was stopped: {advice(target_of(owner))}."
    if owner and owner.stays_suspended:
        why = "as its GPUs were idle" if owner.mark == Cause.IDLE else "at its run-time limit"
        yield f"quotagate has suspended it {why}. To run it again, resume it."
    elif owner and owner.mark:
        yield "quotagate has suspended it for a reclaim, and resumes it once its pods are gone."
    elif owner and owner.suspended:
        yield "It is suspended."
    if owner and owner.fault:
        yield f"It cannot be read: {owner.fault}"
