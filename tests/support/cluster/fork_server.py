"""A program that imports what `serve` needs once, and forks a `python -m quotagate` on request.

Standard input is a socket, on which each request comes as a socket of its own. From that it reads
a line with the arguments, the directory and the log. It answers with a line for the process id,
and later one for the exit status.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys

from quotagate.service import clock

_IMPORTED = ("quotagate.cli.main", "quotagate.cli.commands.serve", "kubernetes_asyncio.config")


def _fork_for_each_request():
    """Returns only in a fork, with its request's socket."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while received := socket.recv_fds(requests, 1, 1)[1]:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return socket.socket(fileno=received[0])
            os.close(received[0])
    sys.exit()


def _fork_and_report(connection):
    """Returns only in a fork, with the request. Its parent stays to report how it ends."""
    with connection:
        with connection.makefile() as lines:
            request = json.loads(lines.readline())
        if not (pid := os.fork()):
            return request
        try:
            connection.sendall(b"%d\n" % pid)
            connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)


def _run(arguments, directory, log):
    os.chdir(directory)
    with open(os.devnull) as nothing, open(log, "ab") as output:  # noqa: PTH123
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    # Importing set it, and the machine's clock may have stepped since.
    clock.reset()
    sys.argv[1:] = arguments
    runpy.run_module("quotagate", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for module in _IMPORTED:
        importlib.import_module(module)
    # What the collector visits, each fork has to copy.
    gc.collect()
    gc.freeze()
    _run(**_fork_and_report(_fork_for_each_request()))
