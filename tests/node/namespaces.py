"""Linux namespaces in which the node is root, and outside which it is nobody.

A kubelet that was the machine's root would set the machine's vm.* and kernel.* values.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.cluster.waiting import wait_for

# The node's root, as the machine sees it: above the ids that useradd and systemd give out.
OWNER = 2_000_000_000
_ID_MAP = f"0 {OWNER} 65536"
_TOOLS = ("apt-get", "dpkg-deb", "ip", "ldd", "nsenter", "setpriv", "unshare")
_AS_OWNER = ("setpriv", f"--reuid={OWNER}", f"--regid={OWNER}", "--clear-groups")
_UNSHARE = ("unshare", "--mount", "--net", "--pid", "--cgroup", "--uts", "--ipc", "--fork")
# A program is root in a user namespace only if it starts after the ids have been mapped.
_ONCE_MAPPED = (
    "sh",
    "-c",
    'until grep -q . /proc/self/gid_map; do sleep 0.05; done; exec "$@"',
    "-",
)
_CLONE_NEWNET = 0x40000000


def obstacle():
    """Why this machine cannot run a node, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "needs root on Linux, to map a range of user ids"
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        return f"needs {', '.join(missing)}"
    if not _cgroups():
        return "needs a writable cgroup v2 hierarchy"
    if subprocess.run([*_AS_OWNER, "test", "-x", tempfile.gettempdir()]).returncode:
        return "needs a TMPDIR that every user can enter"
    trial = [*_AS_OWNER, *_UNSHARE, "--map-root-user", "--mount-proc", "true"]
    done = subprocess.run(trial, capture_output=True, text=True, cwd="/")
    return f"needs user namespaces: {done.stderr.strip()}" if done.returncode else None


class Namespaces:
    def __init__(self, init, cgroup, environment):
        self._pid = init.pid
        self._members = cgroup / "system/cgroup.procs"
        self._environment = environment

    def command(self, *arguments):
        """What runs a program inside, as the node's root."""
        join_cgroup = ["sh", "-c", 'echo 0 >"$0" && exec "$@"', self._members]
        enter = ["nsenter", "--all", f"--target={self._pid}"]
        return [*join_cgroup, *enter, *self._environment, *arguments]

    @contextmanager
    def network(self):
        """Put this thread in the node's network, with the threads and processes that it starts."""
        with Path("/proc/thread-self/ns/net").open() as machine:
            with Path(f"/proc/{self._pid}/ns/net").open() as node:
                _join(node)
            try:
                yield
            finally:
                _join(machine)


@contextmanager
def namespaces(supervisor, script, path):
    """Run `script` as process 1, until the block ends. It prints "ready" once it has set up."""
    environment = ["env", "-i", f"--chdir={supervisor.directory}", f"PATH={path}"]
    inside = [*_ONCE_MAPPED, *_UNSHARE, "--kill-child", "sh", "-c", script.read_text()]
    with _cgroup(supervisor.directory) as cgroup:
        outer = supervisor.start("init", [*environment, *_AS_OWNER, "unshare", "--user", *inside])
        try:
            proc = Path(f"/proc/{outer.pid}")
            outer.wait_until(lambda: not (proc / "ns/user").samefile("/proc/self/ns/user"))
            (cgroup / "cgroup.procs").write_text(str(outer.pid))
            (proc / "uid_map").write_text(_ID_MAP)
            (proc / "gid_map").write_text(_ID_MAP)
            outer.wait_until(lambda: "ready" in outer.output().splitlines())
            [init] = psutil.Process(outer.pid).children()
            yield Namespaces(init, cgroup, environment)
        finally:
            outer.kill()  # Process 1 ends with it, and the kernel then ends every other.


@contextmanager
def _cgroup(directory):
    """A new, empty cgroup, which the node sees as the top one."""
    for other in _cgroups().glob("quotagate-sandbox-*"):
        if not directory.with_name(other.name).exists():
            _removed(other)  # Left by a run that was killed.
    top = _cgroups() / directory.name
    top.mkdir()
    try:
        for each in (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
            os.chown(top / each, OWNER, OWNER)
        yield top
    finally:
        wait_for(lambda: _removed(top))


def _removed(cgroup):
    for folder, _, _ in os.walk(cgroup, topdown=False):
        with suppress(OSError):  # Busy until its last process has gone.
            Path(folder).rmdir()
    return not cgroup.exists()


def _cgroups():
    mounts = [each for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"]
    return next((Path(m.mountpoint) for m in mounts if os.access(m.mountpoint, os.W_OK)), None)


def _join(network):
    if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot join a network namespace")
