"""Child processes and a scratch directory that never outlive their owner."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

LOOPBACK = "127.0.0.1"
_START_SECONDS = 90
# Below the ephemeral range, so that no outgoing connection takes a port during a restart.
_PORTS = range(15000, 32000)
_ports_given: set[int] = set()


class SandboxError(Exception):
    """The sandbox cannot start or go on. The first line says why; any more are from a log."""


def free_port() -> int:
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in _ports_given:
            with socket.socket() as probe, suppress(OSError):
                probe.bind((LOOPBACK, port))
                _ports_given.add(port)
                return port
    raise SandboxError(f"no free port on {LOOPBACK} from {_PORTS.start} to {_PORTS.stop}")


class Process:
    """A program that can be stopped and started again, with one log for all its runs."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        log: Path,
        group: int,
    ) -> None:
        self.name = name
        self.command = list(command)
        self.log = log
        self._env = {**os.environ, **env}
        self._group = group
        self._child = self._spawn()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float) -> int:
        return self._child.wait(timeout)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def restart(self) -> None:
        self.kill()
        self._child = self._spawn()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        if self.exit_code is not None:
            raise self._failure(f"exited with status {self.exit_code}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {_START_SECONDS} s")
            time.sleep(0.05)

    def _failure(self, what: str) -> SandboxError:
        tail = "\n".join(f"{self.name}: {line[:300]}" for line in self.output().splitlines()[-15:])
        return SandboxError(f"{self.name} {what}\n{tail}")

    def _spawn(self) -> subprocess.Popen[bytes]:
        try:
            with self.log.open("ab") as log:
                return subprocess.Popen(
                    self.command,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._group,
                )
        except OSError as error:
            raise SandboxError(f"cannot run {self.name}: {error}") from error


class Supervisor:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="quotagate-sandbox-"))
        self.processes: dict[str, Process] = {}
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        """Run a program under `name`, with a number added if that is taken."""
        names = chain([name], (f"{name}-{number}" for number in count(2)))
        name = next(each for each in names if each not in self.processes)
        log = self.directory / f"{name}.log"
        self.processes[name] = Process(name, command, env or {}, log, self._reaper.pid)
        return self.processes[name]

    def discard(self, process: Process) -> None:
        process.kill()
        process.log.unlink()
        del self.processes[process.name]

    def check(self) -> None:
        for process in self.processes.values():
            process.check()

    def close(self) -> None:
        """Kill everything at once: the state is thrown away, so nothing needs to shut down."""
        if self._reaper.returncode is None:
            os.killpg(self._reaper.pid, signal.SIGKILL)
            self._reaper.communicate()
        for process in self.processes.values():
            process.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
