"""Debian's container runtime, unpacked and not installed, since installing it starts a service."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

PACKAGES = ("containerd", "runc", "containernetworking-plugins", "busybox-static")


def unpack_programs(binaries, root):
    """Fill `root` with Debian's programs and the sandbox's kubelet."""
    for package in _downloaded(binaries.directory.parent.with_name("node-packages")):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    shutil.copy(binaries["kubelet"], root / "usr/bin")


def _downloaded(cache):
    if not cache.exists():
        with tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
            draft = Path(scratch, "packages")
            draft.mkdir()
            command = ["apt-get", "download", "-qq", *PACKAGES]
            done = subprocess.run(command, cwd=draft, capture_output=True, text=True)
            if done.returncode:
                pytest.skip(f"needs Debian's packages; try `apt-get update`: {done.stderr.strip()}")
            draft.rename(cache)
    return sorted(cache.glob("*.deb"))
