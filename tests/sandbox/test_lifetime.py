import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import pytest
from click.testing import CliRunner

from quotagate.cli.commands.sandbox import command
from quotagate.sandbox import binaries
from quotagate.sandbox.processes import SandboxError, Supervisor
from tests.support.cluster.waiting import wait_for

OWNER = """
import time
from quotagate.sandbox.processes import Supervisor
supervisor = Supervisor()
print(supervisor.start("sleeper", ["sleep", "600"]).pid, flush=True)
time.sleep(600)
"""


def live_members(group):
    table = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return [state for pgid, state in rows if int(pgid) == group and not state.startswith("Z")]


def groups_of_children(parent):
    table = subprocess.check_output(["ps", "-A", "-o", "ppid=,pgid="], text=True)
    return {int(pgid) for ppid, pgid in map(str.split, table.splitlines()) if int(ppid) == parent}


def start(arguments, scratch):
    env = os.environ | {"TMPDIR": str(scratch)}
    return subprocess.Popen(
        [sys.executable, *arguments], env=env, stdout=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("stopped", [False, True])
def test_nothing_outlives_an_owner_that_is_killed(tmp_path, stopped):
    with start(["-c", OWNER], tmp_path) as owner:
        child = int(owner.stdout.readline())
        group = os.getpgid(child)
        if stopped:
            os.kill(child, signal.SIGSTOP)
        owner.kill()
    wait_for(lambda: live_members(group), [])
    wait_for(lambda: list(tmp_path.iterdir()), [])


@pytest.mark.parametrize(
    ("more", "kind", "path", "expected"),
    [
        ([], "nodes", r"status.allocatable.nvidia\.com/gpu", "4 4"),
        (["--dra"], "resourceslices", "spec.devices[-1:].name", "gpu-3 gpu-3"),
    ],
)
def test_the_command_gives_a_working_kubectl_and_leaves_nothing_on_ctrl_c(
    tmp_path, more, kind, path, expected
):
    if more and binaries.ensure_binaries(None).minor < 34:
        pytest.skip("needs Kubernetes 1.34")
    flags = ["--no-serve", "--nodes", "2", "--gpus", "4", *more]
    with start(["-m", "quotagate", "sandbox", *flags], tmp_path) as sandbox:
        try:
            kubeconfig, kubectl = (
                shlex.split(sandbox.stdout.readline())[1].partition("=")[2] for _ in range(2)
            )
            [group] = groups_of_children(sandbox.pid)
            gpus = f"jsonpath={{.items[*].{path}}}"
            options = ["--kubeconfig", kubeconfig, "--cache-dir", Path(kubeconfig).parent]
            get = [*shlex.split(kubectl), *options, "get", kind, "-o", gpus]
            assert subprocess.check_output(get, text=True) == expected
        finally:
            sandbox.send_signal(signal.SIGINT)
    assert sandbox.returncode == 0
    assert live_members(group) == []
    assert list(tmp_path.iterdir()) == []


def test_a_program_that_dies_at_start_is_reported_with_its_log():
    with closing(Supervisor()) as supervisor:
        process = supervisor.start("etcd", ["sh", "-c", "echo disk full; exit 3"])
        with pytest.raises(SandboxError, match=r"(?s)etcd exited with status 3.*disk full"):
            process.wait_until(lambda: False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kubernetes-version", "1.29"], "1.30 or later"),
        (["--kubernetes-version", "../x"], "expected 1.MINOR"),
        (["--memory", "4GB"], "4Gi"),
        (["--cpu", "-1"], "negative"),
        (["--dra"], "needs --gpus"),
        (["--no-serve", "--", "--shadow"], "--shadow"),
        (["--", "--listen", "127.0.0.1:8080"], "sets --listen itself"),
    ],
)
def test_bad_flags_are_refused_before_anything_starts(flags, cause, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    result = CliRunner().invoke(command, flags)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_concurrent_first_runs_install_once(tmp_path, monkeypatch):
    installs = []
    all_found_it_missing = Barrier(3)
    take = binaries._take

    def take_together(lock):
        all_found_it_missing.wait(30)
        take(lock)

    async def install(wanted, prefix):
        installs.append(wanted)
        prefix.mkdir()
        return "1.31.2"

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(binaries, "_take", take_together)
    monkeypatch.setattr(binaries, "_install", install)
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(binaries.ensure_binaries, ["1.31", "v1.31", "1.31"]))
    assert installs == ["1.31"]
    assert [each.minor for each in found] == [31]


async def test_the_first_download_works_from_inside_an_event_loop(tmp_path, monkeypatch):
    async def install(wanted, prefix):
        prefix.mkdir()
        return "1.31.2"

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(binaries, "_install", install)
    assert binaries.ensure_binaries("1.31").version == "1.31.2"
