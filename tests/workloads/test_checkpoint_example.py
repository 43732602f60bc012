import subprocess
import sys

import yaml

from quotagate.api import keys
from tests.test_examples import EXAMPLES


def test_the_trainer_saves_on_notice_and_goes_on_from_there(tmp_path):
    spec = yaml.safe_load((EXAMPLES / "checkpoint.yaml").read_text())["spec"]["template"]["spec"]
    assert keys.EVICT_AT in spec["volumes"][0]["downwardAPI"]["items"][0]["fieldRef"]["fieldPath"]
    notice, checkpoint = tmp_path / "evict-at", tmp_path / "step"
    command = [sys.executable, *spec["containers"][0]["command"][1:]]
    env = {"NOTICE": notice, "CHECKPOINT": checkpoint}
    for run in range(2):
        notice.write_text("2027-01-01T00:00:00Z")
        start = checkpoint.read_text() if run else "0"
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as trainer:
            lines = [trainer.stdout.readline() for _ in range(2)]
            notice.write_text("")
            lines.append(trainer.stdout.readline())
            trainer.kill()
        assert lines == [
            f"starting from step {start}\n",
            f"saved step {int(start) + 1}: eviction at 2027-01-01T00:00:00Z\n",
            "the eviction is called off\n",
        ]
