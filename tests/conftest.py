import os

import pytest

_TERMINAL = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")
_FOR_THE_TESTS = "QUOTAGATE_KUBERNETES_VERSION"


@pytest.fixture(autouse=True, scope="session")
def _clean_environment():
    """No test sees the terminal, the settings or the cluster of whoever runs it."""
    settings = [name for name in os.environ if name.startswith("QUOTAGATE_")]
    with pytest.MonkeyPatch.context() as patch:
        for name in {*_TERMINAL, *settings} - {_FOR_THE_TESTS}:
            patch.delenv(name, raising=False)
        patch.setenv("KUBECONFIG", os.devnull)
        yield
