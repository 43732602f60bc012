import compileall
import os
import signal
from pathlib import Path

import pytest

_TERMINAL = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")
_FOR_THE_TESTS = "QUOTAGATE_KUBERNETES_VERSION"
_START_A_CLUSTER = [
    Path(__file__).with_name(name) for name in ("cluster", "sandbox", "benchmarks", "image")
]
# Run by `make test-node`, which names the folder.
collect_ignore = ["node"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="no test with a cluster or a browser")
    parser.addoption("--image", help="the image that tests/image runs")


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each command would compile every edited module again."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(config.rootpath / "src", quiet=2)


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("quick") and collection_path in _START_A_CLUSTER) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = [item for item in items if "browser" not in item.fixturenames]


@pytest.fixture(autouse=True, scope="session")
def _clean_environment():
    """No test sees the terminal, the settings or the cluster of whoever runs it."""
    settings = [name for name in os.environ if name.startswith("QUOTAGATE_")]
    with pytest.MonkeyPatch.context() as patch:
        for name in {*_TERMINAL, *settings} - {_FOR_THE_TESTS}:
            patch.delenv(name, raising=False)
        patch.setenv("KUBECONFIG", os.devnull)
        yield


@pytest.fixture(autouse=True, scope="session")
def _interruptible_commands():
    """A shell's background job ignores SIGINT, and so would each command that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
