"""The leader's job: each policy's status and events, and the lowered weights on the quotas."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from quotagate.api.keys import WEIGHT_PERCENT
from quotagate.api.policies.checks import MALFORMED, conflicts, overlaps, problem
from quotagate.api.policies.status import budget_status, format_percents
from quotagate.api.quotas.quota import Problem
from quotagate.engine.model.amounts import NOTHING
from quotagate.engine.model.wording import instant
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, QUOTA_POLICIES
from quotagate.policies.model import Balance, Ruling, Span, Spent
from quotagate.policies.summary import about_balance
from quotagate.service import clock
from quotagate.service import settings as own
from quotagate.service.controllers.idle.watch import Blindness, IdleWatch
from quotagate.service.controllers.policies.consumption import Consumption
from quotagate.service.controllers.status.statuses import StatusWriter, Update
from quotagate.service.controllers.term import Term
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import Pacer, run_together, wait_until
from quotagate.settings.model import Values
from quotagate.state.policies import StoredPolicy

_WARN_AT_PERCENT = 80
_PAUSE_SECONDS = 0.5
# After this long, a status that somebody else has changed is put right.
_LONGEST_PAUSE = 120
_LOST = "the usage records show less than they did before, so some of them are missing"


class Report(NamedTuple):
    problems: list[Problem]
    # Why its budget may have been used more than was counted.
    doubt: str | None
    blindness: Blindness | None = None


async def report_policies(
    settings: Values, troubles: dict[str, Report], idle: IdleWatch, term: Term
) -> None:
    """`troubles` is kept by the policy's key, for those that have something wrong."""
    consumption = Consumption(
        term.client, term.state, settings[own.NAMESPACE], settings[own.USAGE_DAYS]
    )
    troubles.clear()
    await run_together(
        partial(consumption.run, settings[own.USAGE_INTERVAL]),
        _Reporting(term, consumption, troubles, idle).run,
    )


class _Memory:
    """What has been said of one policy. It starts from what the last leader wrote."""

    def __init__(self, stored: StoredPolicy) -> None:
        self.uid = stored.identity.uid
        self.generation: int | None = None
        self.overlaps: list[Problem] = []
        self.spent = stored.spent
        self.percent: int = stored.status.get("budget", {}).get("usedPercent", 0)
        self.said = {each.get("message") for each in stored.status.get("conditions", ())}
        lost = stored.spent and any(_LOST in (message or "") for message in self.said)
        self.lost_in: Span | None = stored.spent.period if stored.spent and lost else None
        self.status: Json = {}


class _Reporting:
    def __init__(
        self, term: Term, consumption: Consumption, troubles: dict[str, Report], idle: IdleWatch
    ) -> None:
        self._idle = idle
        self._state, self._events = term.state, term.events
        self._consumption, self._troubles = consumption, troubles
        self._statuses = StatusWriter(term.client, term.state, self._status_update)
        self._weights = StatusWriter(term.client, term.state, _weight_update)
        self._memories: dict[str, _Memory] = {}

    async def run(self) -> None:
        await run_together(self._statuses.run, self._weights.run, self._follow)

    async def _follow(self) -> None:
        state, stepped = self._state, self._consumption.changed
        lowered = {q.name for q in state.quotas.index if WEIGHT_PERCENT in q.annotations}
        with (
            state.terms.listeners.including(stepped.notify),
            self._idle.listeners.including(stepped.notify),
        ):
            while True:
                before, lowered = lowered, {n for n, r in state.rulings.items() if r.weights}
                self._weights.mark_all(before | lowered)
                await self._review_all()
                await asyncio.sleep(_PAUSE_SECONDS)
                await stepped.wait(_LONGEST_PAUSE)

    async def _review_all(self) -> None:
        policies, pacer = self._state.policies.stored, Pacer()
        for key in self._memories.keys() - policies.keys():
            del self._memories[key]
            self._troubles.pop(key, None)
        for key in list(policies):
            if not self._state.current:
                await wait_until(lambda: self._state.current)
            if stored := policies.get(key):
                await self._review(key, stored)
            await pacer.breathe()

    async def _review(self, key: str, stored: StoredPolicy) -> None:
        state, policy, memory = self._state, stored.policy, self._memories.get(key)
        if memory is None or memory.uid != stored.identity.uid:
            memory = self._memories[key] = _Memory(stored)
        if memory.generation != stored.generation:
            memory.generation, memory.overlaps = stored.generation, []
            if policy and policy.windows:
                memory.overlaps = await asyncio.to_thread(overlaps, policy, clock.now())
        ruling = state.rulings.get(stored.identity.name, Ruling())
        if policy is None:
            found = state.policies.malformed.get(key)
            problems = [problem(MALFORMED, stored.identity.name, found.problem)] if found else []
        else:
            find, windows_of = state.engine.quotas.get, state.policies.windows_of
            flavors = state.engine.flavors.values()
            problems = conflicts(policy, find, windows_of, clock.now(), flavors) + memory.overlaps
        if ruling.policy is None or ruling.policy != policy:
            if not problems:
                return  # The next step will have it.
            ruling = Ruling()
        doubt = blindness = None
        if ruling.policy and ruling.policy.idle:
            if not self._idle.has_asked:
                return
            blindness = self._idle.blindness(ruling.policy.name)
        if ruling.balance:
            usage, balance = self._consumption.usage, ruling.balance
            spent = usage.spent.get(stored.identity.name) if usage else None
            doubt = self._consumption.doubt(balance.period)
            if not doubt and spent != (balance.period, balance.used):
                return  # It has yet to be counted.
            doubt = self._review_budget(stored, memory, balance, doubt)
        self._tell(key, stored, memory, Report(problems, doubt, blindness), ruling)

    def _review_budget(
        self, stored: StoredPolicy, memory: _Memory, balance: Balance, doubt: str | None
    ) -> str | None:
        old, percent = memory.spent, max(map(balance.percent, balance.budget.limits))
        if old is None or old.period != balance.period:
            memory.percent = 0
        elif not doubt and any(balance.used.get(r, n) < n for r, n in old.used.items()):
            memory.lost_in = balance.period
        for reason, level in (("BudgetSpent", 100), ("BudgetNearlySpent", _WARN_AT_PERCENT)):
            if memory.percent < level <= percent:
                about = about_balance(balance, max(balance.budget.limits, key=balance.percent))
                self._events.emit(QUOTA_POLICIES, stored.identity, reason, about)
                break
        memory.spent, memory.percent = Spent(balance.period, balance.used), percent
        return doubt or (_LOST if memory.lost_in == balance.period else None)

    def _tell(
        self, key: str, stored: StoredPolicy, memory: _Memory, report: Report, ruling: Ruling
    ) -> None:
        if any(report):
            self._troubles[key] = report
        else:
            self._troubles.pop(key, None)
        conditions = list(_conditions(report, ruling, stored.status.get("conditions", ())))
        for each in conditions:
            # The view reports a malformed object itself.
            is_news = each["message"] not in memory.said and stored.policy is not None
            if each["status"] == "False" and is_news:
                self._events.emit(QUOTA_POLICIES, stored.identity, each["reason"], each["message"])
        memory.said = {each["message"] for each in conditions}
        span = ruling.openings[0].span if ruling.openings else None
        memory.status = {
            "observedGeneration": stored.generation,
            "conditions": conditions,
            "budget": ruling.balance and budget_status(ruling.balance),
            "window": span and {"from": instant(span.start), "to": instant(span.end)},
        }
        if _outline(memory.status) != _outline(stored.status):
            self._statuses.mark(key)

    def _status_update(self, state: LiveState, key: str) -> Update | None:
        stored, memory = state.policies.stored.get(key), self._memories.get(key)
        if not stored or not memory or _outline(memory.status) == _outline(stored.status):
            return None
        status = dict(memory.status)
        if status.get("budget"):
            gone = dict.fromkeys(stored.status.get("budget", {}).get("usedHours", ()))
            status["budget"] = status["budget"] | {
                "usedHours": gone | status["budget"]["usedHours"]
            }
        return Update(QUOTA_POLICIES, stored.identity, {"status": status}, status_only=True)


def _outline(status: Json) -> Json:
    """The hours used grow all the time. They are written when their whole percent changes."""
    outline = {key: value for key, value in status.items() if value}
    if budget := outline.get("budget"):
        outline["budget"] = budget | {"usedHours": sorted(budget.get("usedHours", ()))}
    return outline


def _conditions(report: Report, ruling: Ruling, stored: list[Json]) -> Iterator[Json]:
    since = {(each["type"], each["status"]): each.get("lastTransitionTime") for each in stored}

    def condition(kind: str, holds: bool, reason: str, message: str) -> Json:
        changed = since.get((kind, str(holds))) or instant(clock.now())
        found = {"type": kind, "status": str(holds), "reason": reason, "message": message}
        return found | {"lastTransitionTime": changed}

    if report.problems:
        reason = report.problems[0].rule.removeprefix("policy-").title().replace("-", "")
        message = "; ".join(each.detail for each in report.problems[:5])
        yield condition("Ready", False, reason, message)
    else:
        yield condition("Ready", True, "InForce", "")
    if report.doubt:
        message = f"{report.doubt}; the budget counts only what is recorded"
        yield condition("UsageKnown", False, "UsageIncomplete", message)
    elif ruling.balance:
        yield condition("UsageKnown", True, "Recorded", "")
    if report.blindness:
        yield condition("UtilisationKnown", False, *report.blindness)
    elif ruling.policy and ruling.policy.idle:
        yield condition("UtilisationKnown", True, "Measured", "")


def _weight_update(state: LiveState, name: str) -> Update | None:
    stored, ruling = state.quotas.stored(name), state.rulings.get(name)
    text = format_percents(ruling.weights if ruling else NOTHING)
    if stored is None or stored.quota.annotations.get(WEIGHT_PERCENT) == text:
        return None
    patch = {"metadata": {"annotations": {WEIGHT_PERCENT: text}}}
    return Update(ELASTIC_QUOTAS, stored.identity, patch)
