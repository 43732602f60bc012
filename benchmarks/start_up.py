"""How long the command takes when it has little to do."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.report import Spread, Table

_COMMAND = Path(sys.executable).with_name("quotagate")
_LAB = Path(__file__).parents[1] / "examples" / "lab"
_CASES = {"`quotagate --help`": ("--help",), "`quotagate plan examples/lab`": ("plan", _LAB)}


def measure(runs: int) -> list[Table]:
    rows = [
        (name, Spread(_seconds(*arguments) for _ in range(runs)).show(2, "s"))
        for name, arguments in _CASES.items()
    ]
    return [Table("Start-up", ("", "Time"), rows)]


def _seconds(*arguments: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run([_COMMAND, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began
