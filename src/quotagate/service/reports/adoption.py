"""What the cluster holds that quotagate would not have let in. All that runs is left as it is."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from aiohttp import web

from quotagate.api.quotas.quota import Problem, Quota
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import format_amount
from quotagate.engine.model.objects import RESERVED_QUOTAS, Pod, Stage
from quotagate.kube.resources import ELASTIC_QUOTAS, PODS, Resource
from quotagate.service.controllers.term import Term
from quotagate.service.controllers.warnings.concerns import stranded_pods
from quotagate.service.http import json_reply
from quotagate.service.informers.live_state import LiveState
from quotagate.service.informers.pending_writes import replaced
from quotagate.service.tasks import Pacer
from quotagate.state.store import Subject

log = logging.getLogger(__name__)

_MOST_ANNOUNCED = 200


class Finding(NamedTuple):
    resource: Resource
    subject: Subject
    rule: str
    message: str

    def plain(self) -> dict[str, str]:
        return {
            "kind": self.resource.kind,
            "namespace": self.subject.namespace,
            "name": self.subject.name,
            "rule": self.rule,
            "message": self.message,
        }


async def breaches(state: LiveState) -> list[Finding]:
    found, pacer = list[Finding](), Pacer()
    for name in sorted(state.quota_names().difference(RESERVED_QUOTAS)):
        if stored := state.quotas.stored(name):
            problems = _problems(state, stored.quota)
            found += [Finding(ELASTIC_QUOTAS, stored.identity, p.rule, p.message) for p in problems]
        await pacer.breathe()
    for pod in list(state.engine.pods()):
        if message := _misbound(state.engine, pod):
            found.append(Finding(PODS, pod, "pod-misbound", message))
        await pacer.breathe()
    return found + [Finding(PODS, pod, "pod-ungated", _ungated(pod)) for pod in _never_gated(state)]


async def adoption_report(state: LiveState, _: web.Request) -> web.Response:
    if not state.current:
        return json_reply({"message": "the cluster has not been read yet"}, 503)
    problems = [each.plain() for each in await breaches(state)]
    return json_reply({"problems": problems, "recreate": _to_recreate(state)})


async def announce_adoption(term: Term) -> None:
    state = term.state
    found = await breaches(state)
    for resource, subject, rule, message in found[:_MOST_ANNOUNCED]:
        term.events.emit(resource, subject, "BreaksRule", f"{rule}: {message}")
        where = {"namespace": subject.namespace, "object": subject.name, "rule": rule}
        log.warning("adopted against a rule: %s", message, extra=where)
    counts = {
        "quotas": len(state.quotas.index),
        "problems": len(found),
        "pods_to_recreate": len(_to_recreate(state)),
    }
    level = logging.WARNING if found or state.pods.stranded else logging.INFO
    log.log(level, "adopted the cluster as it is; GET /adoption has the report", extra=counts)


def _problems(state: LiveState, quota: Quota) -> Iterator[Problem]:
    # What others have come to use since says nothing against a min that is in place.
    with replaced(state.quotas.index, {quota.name: None}) as others:
        problems = state.rules._replace(guarantee_usage=False).create(quota, others)
    yield from problems
    engine = state.engine
    figures = engine.figures(quota.name)
    # A missing min is zero, and a window may change one. A missing max is no limit.
    mins = {**dict.fromkeys(figures.used, 0), **quota.spec.min, **engine.terms(quota.name).min}
    for rule, used, bound, limits in (
        ("used-above-max", figures.used, "max", quota.spec.max),
        ("non-preemptible-above-min", figures.non_preemptible_used, "min", mins),
    ):
        if excess := ", ".join(
            f"{name} {format_amount(name, used[name])} > {format_amount(name, limit)}"
            for name, limit in sorted(limits.items())
            if name in used and used[name] > limit
        ):
            yield Problem(rule, quota.name, f"pods exceed its {bound}: {excess}", "quota")


def _misbound(engine: Engine, pod: Pod) -> str | None:
    refusal = engine.membership(pod.namespace, pod.quota).refusal
    if refusal is None or pod.exempt or not engine.is_admitted(pod.uid):
        return None
    return f"pod {pod.key} runs on, but a new one like it would not start: {refusal.clause}"


def _never_gated(state: LiveState) -> list[Pod]:
    """The pods of a quota that wait for the scheduler, and never had our gate."""
    engine, is_system = state.engine, state.policy.is_system
    return [
        pod
        for pod in engine.pods()
        if pod.stage is Stage.UNMANAGED and pod.uid not in state.pods.stranded
        if not (pod.exempt or pod.adopted or is_system(pod.namespace))
        if engine.membership(pod.namespace, pod.quota).gated
    ]


def _ungated(pod: Pod) -> str:
    return (
        f"pod {pod.key} was Pending before quotagate could gate it. It is evicted if it starts "
        "above a max, or would take reclaimed room: create it again, and it waits its turn"
    )


def _to_recreate(state: LiveState) -> list[str]:
    pods = [*(each.subject for each in stranded_pods(state)), *_never_gated(state)]
    return sorted(f"{pod.namespace}/{pod.name}" for pod in pods)
