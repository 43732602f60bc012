"""A policy on every quota: what a step of their terms costs, and what a pod event does."""

import asyncio
import gc
import time

from benchmarks.engine import ARRIVALS, GPU, NOW, cluster, event_cost, pod, times
from benchmarks.report import Table
from quotagate.engine.model.objects import QuotaSpec
from quotagate.policies.history import History
from quotagate.policies.model import Span
from quotagate.service import clock, memory
from quotagate.service.informers.health import Health
from quotagate.service.informers.terms import TermsKeeper
from quotagate.service.tasks import paced
from quotagate.settings.model import Values
from quotagate.state.cluster import state_for

HALF_LIFE = 168 * 3600


def spec(index: int) -> dict[str, object]:
    """Every field. One window in ten is open, and the schedules differ."""
    days = "*" if index % 10 == 0 else "29 2"
    schedule = f"0 0 {days} * *" if days == "*" else f"{index % 60} {index % 24} {days} *"
    return {
        "lendingLimit": {GPU: 1},
        "budget": {"period": "month", "hours": {GPU: 1000}},
        "members": {"by": "example.com/user", "max": {GPU: 8}},
        "maxRunTime": "8h",
        "reclaimDelay": "10s",
        "minRunTime": "10m",
        "windows": [{"schedule": schedule, "duration": "24h", "min": {GPU: 4}}],
    }


class Replica:
    """The parts of `serve` that make a step, with no cluster behind them."""

    def __init__(self, leaves: int, nested: bool) -> None:
        engine = cluster(nodes=100, size=1000)
        engine.policy = engine.policy._replace(usage_half_life=HALF_LIFE)
        self.state = state = state_for(Values())
        state.restart(engine.policy)
        nodes, engine = engine.nodes, state.engine
        for node in nodes:
            engine.set_node(node)
        self.keeper = TermsKeeper(state, Health())
        self.names = [f"q{index}" for index in range(leaves)]
        departments = round(leaves**0.5) if nested else 0
        for index in range(departments):
            engine.set_quota(QuotaSpec(f"d{index}", times(300), times(1000), is_parent=True))
        for index, name in enumerate(self.names):
            parent = f"d{index % departments}" if nested else None
            engine.set_quota(QuotaSpec(name, times(2), times(100), parent))
            engine.set_pod(pod(name, node=f"n{index % 100}")._replace(since=NOW), NOW)

    def add_policies(self) -> History:
        now = clock.now()
        history = History(HALF_LIFE, now)
        for index, name in enumerate(self.names):
            self.state.policies.put(f"/{name}", {"metadata": {"name": name}, "spec": spec(index)})
            borrowed = {GPU: 3600 * (index % 900)}
            history.add(name, Span(now - 1, now), borrowed, borrowed)
        return history

    async def step(self, history: History) -> tuple[float, float]:
        """Its CPU time, and the longest that the event loop had to wait."""
        longest = 0.0

        async def other_work() -> None:
            nonlocal longest
            while True:
                before = time.process_time()
                await asyncio.sleep(0)
                longest = max(longest, time.process_time() - before)

        collector = asyncio.create_task(memory.tame_collector(lambda: None, lambda: 0))
        # Its first collection is part of the start of `serve`, not of a step.
        await asyncio.sleep(0)
        waiting, began = asyncio.create_task(other_work()), time.process_time()
        await asyncio.sleep(0)
        quotas = list(self.state.engine.quotas.values())
        self.keeper.measure(
            await paced(history.usage(clock.now(), quotas, self.state.policies.policies()))
        )
        await self.keeper.step()
        # The engine may have put some of the work off.
        await paced(None for _ in self.state.engine.decide(NOW))
        await asyncio.sleep(0)
        waiting.cancel()
        collector.cancel()
        return time.process_time() - began, longest


def measure(leaves: int = 10_000, rounds: int = 3, pods: int = ARRIVALS) -> list[Table]:
    rows = []
    for title, nested in (("Side by side", False), ("In departments", True)):
        plain, ruled = Replica(leaves, nested), Replica(leaves, nested)
        list(ruled.state.engine.decide(NOW))
        history = ruled.add_policies()
        thresholds = gc.get_threshold()
        steps = [asyncio.run(ruled.step(history)) for _ in range(2)]
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        assert len(ruled.state.rulings) >= leaves
        costs = [
            [event_cost(each.state.engine, each.names, pods) for each in (plain, ruled)]
            for _ in range(rounds)
        ]
        without, with_them = (min(column) for column in zip(*costs, strict=True))
        rows.append(
            (
                title,
                *(f"{seconds * 1000:.0f} ms" for seconds, _ in steps),
                f"{max(stall for _, stall in steps) * 1000:.0f} ms",
                *(f"{cost * 1e6:.0f} µs" for cost in (without, with_them)),
                f"{with_them / without:.2f}",
            )
        )
    header = ("Quotas", "First step", "Next step", "Longest stall")
    header += ("Pod event, no policies", "With policies", "Ratio")
    return [Table(f"A policy on each of {leaves:,} quotas, in CPU time", header, rows)]
