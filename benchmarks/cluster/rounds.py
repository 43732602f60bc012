"""Runs a scenario for each contender in turn, round after round."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

import uvloop

from benchmarks.cluster.rig import Rig, fresh_rig
from benchmarks.cluster.workload import Sizes
from benchmarks.report import Spread, progress

# Takes the contender's name, and gives its figures by name.
Scenario = Callable[[Rig, str], Awaitable[dict[str, float]]]
Results = dict[str, dict[str, Spread]]


def play(scenario: Scenario, contenders: Sequence[str], sizes: Sizes, rounds: int) -> Results:
    """Each run has a control plane of its own, and every other round goes in reverse order."""

    async def once(contender: str) -> dict[str, float]:
        async with fresh_rig(sizes) as rig:
            return await scenario(rig, contender)

    results: Results = {name: defaultdict(lambda: Spread(())) for name in contenders}
    for number in range(rounds):
        for contender in contenders[:: -1 if number % 2 else 1]:
            figures = uvloop.run(once(contender))
            shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
            progress(f"round {number + 1}, {contender}: {shown}")
            for name, value in figures.items():
                results[contender][name].values.append(value)
    return results
