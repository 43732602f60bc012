"""Most of what `serve` costs in a test is its imports, so a test's first replica is a fork."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from quotagate.sandbox.processes import Process, SandboxError, Supervisor

_QUOTAGATE = [sys.executable, "-m", "quotagate"]
_ANSWER_SECONDS = 90


class ForkingSupervisor(Supervisor):
    def __init__(self):
        super().__init__()
        self._server = None
        self._forking = False
        self._environment = _environment()

    @contextmanager
    def forking(self):
        """In this block `python -m quotagate` is forked, unless its environment would differ."""
        self._forking = True
        try:
            yield
        finally:
            self._forking = False

    def start(self, name, command, env=None):
        as_usual = not env and _environment() == self._environment
        is_ours = list(command[: len(_QUOTAGATE)]) == _QUOTAGATE
        if not (self._forking and as_usual and is_ours) or name in self.processes:
            return super().start(name, command, env)
        group = self._reaper.pid
        self._server = self._server or _Server(group)
        log = self.directory / f"{name}.log"
        self.processes[name] = _ForkedAtFirst(self._server, name, command, {}, log, group)
        return self.processes[name]

    def close(self):
        super().close()
        if self._server:
            self._server.close()


def _environment():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


class _Server:
    """Its forks inherit the supervisor's process group, and so end with everything else."""

    def __init__(self, group):
        self._requests, theirs = socket.socketpair()
        command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
        with theirs:
            self._process = subprocess.Popen(
                command, stdin=theirs, stdout=subprocess.DEVNULL, process_group=group
            )

    def fork(self, arguments, log):
        request = {"arguments": arguments, "directory": Path.cwd(), "log": log}
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._requests, [b"."], [theirs.fileno()])
        ours.sendall(json.dumps(request, default=os.fspath).encode() + b"\n")
        return _Fork(ours)

    def close(self):
        self._requests.close()
        self._process.wait()


class _ForkedAtFirst(Process):
    """A restart runs the command itself: it takes its real time, and hashes with another seed."""

    def __init__(self, server, *arguments):
        self._server = server
        super().__init__(*arguments)

    def _spawn(self):
        server, self._server = self._server, None
        if not server:
            return super()._spawn()
        self.log.touch()
        return server.fork(self.command[len(_QUOTAGATE) :], self.log)


class _Fork:
    """As much of `Popen` as `Process` uses."""

    def __init__(self, connection):
        with connection:
            self._answers = connection.makefile("rb", buffering=0)
        self._status = None
        if not (line := self._has_answer(_ANSWER_SECONDS) and self._answers.readline()):
            raise SandboxError("the fork server did not answer")
        self.pid = int(line)

    def poll(self, timeout=0):
        if self._status is None and self._has_answer(timeout):
            with self._answers:
                # With no answer, the whole group was killed.
                self._status = int(self._answers.readline() or -signal.SIGKILL)
        return self._status

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(_QUOTAGATE, timeout)
        return self._status

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _has_answer(self, timeout):
        poller = select.poll()
        poller.register(self._answers, select.POLLIN)
        return bool(poller.poll(None if timeout is None else timeout * 1000))
