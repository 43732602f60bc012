"""Runs the commands of docs/tutorial.md as they are written, in a sandbox of their own."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from quotagate.sandbox.processes import LOOPBACK, free_port
from tests.support.cluster.waiting import wait_for
from tests.support.paths import ROOT

TUTORIAL = ROOT / "docs/tutorial.md"
# Commands, and the lines that they are shown to print.
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@contextmanager
def terminal(command, folder):
    own = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "KUBECACHEDIR": str(folder / "cache"),
        # The default port may be taken on this machine.
        "QUOTAGATE_LISTEN": f"{LOOPBACK}:{free_port()}",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | own, process_group=0, **pipes
    ) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGTERM)


def run(shell, commands):
    """The lines printed, and "failed: …" for each command that failed."""
    shell.stdin.write(f"{commands}\nprintf '\\ndone\\n'\n")
    lines = []
    while (line := shell.stdout.readline()) != "done\n":
        assert line, "the shell has ended"
        lines.append(" ".join(line.split()))
    return lines


# It takes up to 200 s on two slow cores.
@pytest.mark.timeout(480)
def test_the_tutorial_works_as_written(tmp_path):
    (start, _), *steps = STEP.findall(TUTORIAL.read_text())
    with terminal(shlex.split(start), tmp_path) as sandbox, terminal(["bash"], tmp_path) as shell:
        run(shell, "shopt -s expand_aliases; trap 'echo failed: $BASH_COMMAND' ERR")
        run(shell, "".join(sandbox.stdout.readline() for _ in range(3)))
        for commands, shown in steps:

            def prints_what_is_shown(commands=commands, shown=shown):
                lines = run(shell, commands)
                assert not any(line.startswith("failed:") for line in lines), lines
                assert set(shown.splitlines()) <= set(lines), lines
                return True

            if shown:
                wait_for(prints_what_is_shown, timeout=60)
            else:
                prints_what_is_shown()
