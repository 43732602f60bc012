"""Kubernetes, etcd and Helm from conda-forge, installed once into the user's cache."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

from quotagate.sandbox.processes import SandboxError

VERSION_VARIABLE = "QUOTAGATE_KUBERNETES_VERSION"
_OLDEST_MINOR = 30
# The versions that know every flag that the sandbox gives it.
_ETCD = "etcd >=3.4.16,<3.7"


@dataclass(frozen=True, slots=True)
class Binaries:
    directory: Path
    version: str

    @property
    def minor(self) -> int:
        return int(self.version.split(".")[1])

    def __getitem__(self, program: str) -> Path:
        return self.directory / program


def ensure_binaries(version: str | None = None) -> Binaries:
    """`version` is like 1.30 or 1.34.3. With none, the newest at the time of the first run."""
    wanted = _checked(version or os.environ.get(VERSION_VARIABLE) or "latest")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quotagate"
    prefix = cache.absolute() / f"kubernetes-{wanted}"
    installed = prefix / "installed-version"
    try:
        if not installed.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / "install.lock").open("w") as lock:
                _take(lock.fileno())
                if not installed.exists():
                    shutil.rmtree(prefix, ignore_errors=True)
                    draft = installed.with_suffix(".draft")
                    # The caller may be in an event loop. This pool does not hold up Ctrl-C.
                    with ThreadPool(1) as pool:
                        draft.write_text(pool.apply(asyncio.run, [_install(wanted, prefix)]))
                    draft.rename(installed)
        return Binaries(prefix / "bin", installed.read_text())
    except OSError as error:
        raise SandboxError(f"cannot use the cache {cache}: {error}") from error


def _checked(version: str) -> str:
    if version == "latest":
        return version
    match = re.fullmatch(r"v?(1\.([0-9]{1,3})(\.[0-9]{1,3})?)", version.strip())
    if not match:
        raise SandboxError(
            f"Kubernetes version {version!r}: expected 1.MINOR, 1.MINOR.PATCH or latest"
        )
    if int(match[2]) < _OLDEST_MINOR:
        raise SandboxError(
            f"Kubernetes version {version}: quotagate needs 1.{_OLDEST_MINOR} or later"
        )
    return match[1]


def _take(lock: int) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("Waiting for another sandbox to finish its download", file=sys.stderr)
        fcntl.flock(lock, fcntl.LOCK_EX)


async def _install(wanted: str, prefix: Path) -> str:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError(
            "the sandbox needs an extra: pip install 'quotagate[sandbox]'"
        ) from error

    versions = f">=1.{_OLDEST_MINOR}" if wanted == "latest" else f"{wanted}.*"
    specs = [f"kubernetes-server {versions}", f"kubernetes-client {versions}"]
    print(f"Looking up Kubernetes ({wanted}) on conda-forge", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [*specs, _ETCD, "kubernetes-helm"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        version = next(str(r.version) for r in records if r.name.normalized == "kubernetes-server")
        size = sum(record.size or 0 for record in records) >> 20
        print(f"Downloading Kubernetes {version} ({size} MiB, once) to {prefix}", file=sys.stderr)
        await rattler.install(records, prefix, show_progress=True)
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise SandboxError(f"cannot get Kubernetes {wanted} from conda-forge: {cause}") from error
    return version
