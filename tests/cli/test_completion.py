import subprocess
import sys

import pytest

from quotagate.cli.commands.completion import complete_for_kubectl
from tests.support.commands import run


@pytest.fixture
def complete(monkeypatch, capsys, tmp_path):
    config = tmp_path / "config"
    config.write_text("contexts: [{name: prod, context: {}}]\nclusters: []\nusers: []\n")
    monkeypatch.setenv("KUBECONFIG", str(config))

    def offers(*words):
        monkeypatch.setattr(sys, "argv", ["kubectl_complete-quotagate", *words])
        complete_for_kubectl()
        return [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()]

    return offers


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["ex"], ["explain", ":4"]),
        (["tree", "--wa"], ["--watch", ":4"]),
        (["tree", "-o", "y"], ["yaml", ":4"]),
        (["tree", "--output=j"], ["json", ":4"]),
        (["tree", "--context", ""], ["prod", ":4"]),
        (["simulate", ""], [":0"]),
        # The kubeconfig names no cluster, which is no reason for an error at a Tab.
        (["explain", "j"], ["job", ":4"]),
    ],
)
def test_kubectl_gets_completions_in_its_own_protocol(complete, words, offered):
    assert complete(*words) == offered


def test_the_bash_script_registers_a_completion():
    script = run("completion", "bash").stdout + "\ncomplete -p quotagate"
    assert "_quotagate_completion" in subprocess.check_output(["bash", "-c", script], text=True)
