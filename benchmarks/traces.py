"""What contention costs on the production traces: in CPU time, and in work lost."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.engine import GPU, cpu_seconds
from benchmarks.report import Table, progress, ratio_row
from quotagate.cli.inputs.files import state_of_files
from quotagate.engine.model.amounts import Amounts
from quotagate.settings.model import Values
from quotagate.simulation.study.replay import Replay, Scenario, replay
from quotagate.simulation.trace.demand import peak
from quotagate.simulation.trace.reading import Vocabulary, read_trace
from quotagate.simulation.trace.rows import Trace

TRACES = Path(__file__).parents[2] / "shared" / "traces"
_REPLAYS_AT_THE_PEAK = 3


def measure() -> list[Table]:
    if not TRACES.is_dir():
        progress(f"the traces are not in {TRACES}")
        return []
    rows = [
        ratio_row(f"The services trace at {part:.0%} of its peak", *_against_the_peak(part))
        for part in (0.9, 0.8)
    ]
    return [
        Table("Contended replays, in CPU time", ("", "Cost", "At the peak", "Ratio"), rows),
        Table("The training trace on 1,080 GPUs", ("GPU-hours lost", "p95 wait"), [_work_lost()]),
    ]


def _against_the_peak(part: float) -> tuple[float, float]:
    """The replays take turns, since a shared core's speed drifts from one minute to the next."""
    progress(f"replaying services at {part:.0%} of its peak")
    trace = _read("services")
    most = peak(trace.rows, trace.resources)
    less = {resource: int(amount * part) for resource, amount in most.items()}
    contended = Replay(trace, _scenario("services", less)).run()
    roomy = [Replay(trace, _scenario("services", most)).run() for _ in range(_REPLAYS_AT_THE_PEAK)]
    spent = dict.fromkeys([contended, *roomy], 0.0)
    for percent in range(1, 102):
        for run in spent:
            spent[run] += cpu_seconds(partial(_run_until, run, percent / 100))
    return spent.pop(contended), sum(spent.values()) / len(spent)


def _run_until(run: Iterator[float], part: float) -> None:
    next((done for done in run if done >= part), None)


def _work_lost() -> tuple[str, str]:
    progress("replaying training on 1,080 GPUs")
    played = replay(_read("training"), _scenario("training", {GPU: 1080}))
    hours = {True: 0.0, False: 0.0}
    for stint in played.stints:
        gpus = played.trace.rows[stint.row].requests[GPU]
        hours[stint.evicted] += gpus * (stint.end - stint.start) / 3600
    waits = sorted(played.waits())
    return f"{hours[True] / hours[False]:.2%}", f"{waits[len(waits) * 95 // 100]:.0f} s"


def _read(name: str) -> Trace:
    return read_trace(str(TRACES / f"{name}.csv"), Vocabulary(), progress)


def _scenario(name: str, capacity: Amounts) -> Scenario:
    state, _ = state_of_files([str(TRACES / f"{name}-quotas.yaml")], Values())
    return Scenario(
        [each.spec for each in state.quotas.index], state.policy._replace(capacity=capacity)
    )
