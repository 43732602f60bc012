"""The size of a month's history, and how soon `quotagate history` answers over it."""

import asyncio
import random
import subprocess
import sys
import time

from benchmarks.report import MIB, Spread, Table, children_s_cpu, progress
from quotagate.api.own_objects import DEFAULT_NAMESPACE
from quotagate.history.records import PART_LINES, Eviction, Shape, Workload, as_lines, pack
from quotagate.history.store import HistoryArchive
from quotagate.kube.client import connect
from quotagate.policies.budgets import DAY
from quotagate.sandbox.plane import ControlPlane, Options, control_plane
from quotagate.usage.daily import day_of
from quotagate.usage.size_limit import size_of

_TEAMS, _PART_EVICTED = 200, 0.05
_OLDEST = "the-oldest"
_QUESTIONS = (
    (),
    (f"job/{_OLDEST}",),
    ("-n", "team-7", "--limit", "0"),
    ("-n", "team-7", "--evicted", "--on", "tuesday"),
    ("--member", "user-7-1", "-o", "json"),
    ("--quota", "department-3", "-o", "trace"),
    ("--evicted", "-o", "csv"),
    ("-o", "csv"),
)


def measure(rounds: int, jobs_a_day: int = 10_000, days: int = 30) -> list[Table]:
    rows = []
    with control_plane(Options(controller_manager=False, kubelet=False)) as plane:
        size = asyncio.run(_fill(plane, jobs_a_day, days))
        for words in _QUESTIONS:
            title = " ".join(("history", *words))
            progress(title)
            command = [sys.executable, "-m", "quotagate", "history", *words]
            seconds, spent = [], []
            for _ in range(rounds):
                began, before = time.monotonic(), children_s_cpu()
                done = subprocess.run(
                    [*command, "--kubeconfig", plane.kubeconfig], capture_output=True, check=True
                )
                seconds.append(time.monotonic() - began)
                spent.append(children_s_cpu() - before)
            lines = len(done.stdout.splitlines())
            rows.append(
                (
                    f"`{title}`",
                    f"{lines:,}",
                    *(Spread(each).show(2, "s") for each in (seconds, spent)),
                )
            )
    title = f"History of {jobs_a_day * days:,} jobs, stored in {size / MIB:.1f} MiB"
    return [Table(title, ("", "Lines", "Time", "Its CPU time"), rows)]


async def _fill(plane: ControlPlane, jobs_a_day: int, days: int) -> int:
    dice, now = random.Random(0), int(time.time())
    async with connect(source=plane.credentials) as admin:
        archive = HistoryArchive(admin, DEFAULT_NAMESPACE, progress, wary=True)
        await archive.claim(now - days * DAY)
        for back in reversed(range(days)):
            midnight = (now // DAY - back) * DAY
            jobs = [_job(dice, midnight + n * DAY // jobs_a_day) for n in range(jobs_a_day)]
            if back == days - 1:
                jobs[0].name = _OLDEST
            sheets = {
                f"{day_of(midnight)}-{n:04}": pack(as_lines(jobs[start : start + PART_LINES]))
                for n, start in enumerate(range(0, jobs_a_day, PART_LINES))
            }
            await archive.save_parts(now - back * DAY, sheets, None, days)
        return size_of(archive.index)


def _job(dice: random.Random, ended: int) -> Workload:
    team, pods, gpus = dice.randrange(_TEAMS), dice.choice((1, 1, 1, 2, 8)), dice.choice((1, 2, 8))
    ran, waited = dice.randrange(60, 20_000), dice.choice((0, dice.randrange(3600)))
    charge = {"cpu": 8000 * gpus, "memory": gpus * 2**36, "nvidia.com/gpu": gpus}
    name = f"{dice.choice(('train', 'eval', 'sweep-lr'))}-{dice.getrandbits(32):08x}"
    job = Workload(
        *(f"team-{team}", "Job", name, f"{dice.getrandbits(32):08x}"),
        *((f"department-{team % 10}", f"team-{team}"), f"user-{team}-{dice.randrange(8)}"),
        *(dice.choice(("Succeeded", "Succeeded", "Failed")), ended - ran - waited, ended - ran),
        ended=ended,
        shapes=[Shape(charge, (dice.choice(("a100", "h100")),), pods, {ended // DAY: ran * pods})],
        ran=ran,
        pod_seconds=ran * pods,
        is_gang=pods > 1,
        gpu_use={ended // DAY: (ran * pods * gpus, round(ran * pods * gpus * dice.random(), 2))},
    )
    if dice.random() < _PART_EVICTED:
        other, taker = f"team-{dice.randrange(_TEAMS)}", f"train-{dice.getrandbits(32):08x}"
        why = f"since quota {other} is within its min, and quota team-{team} borrows."
        job.evictions.append(
            Eviction(
                *(ended - ran // 2, "Reclaimed", pods),
                [f"{name}-{dice.getrandbits(20):05x}" for _ in range(pods)],
                f"Evicted to make room for pod {other}/{taker}-0, {why}",
                f"Evicted to make room for a pod of another namespace, {why}",
                *(other, other, f"Job/{taker}"),
            )
        )
    return job
