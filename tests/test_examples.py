"""The examples, read as files. tests/cluster/docs/test_examples.py applies them."""

import json

from tests.support.commands import run
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


def test_the_examples_are_valid_together():
    result = run("validate", EXAMPLES / "lab", *EXAMPLES.glob("*.yaml"))
    assert result.exit_code == 0, result.output


def test_the_lab_plays_out_as_its_comments_say():
    result = run("plan", EXAMPLES / "lab", "-o", "json")
    assert result.stderr == ""
    plan = json.loads(result.stdout)
    assert [each["pod"] for each in plan["go"]] == ["drones/hover-1", "drones/hover-2"]
    started = [each["pod"] for each in plan["start"]]
    assert started == ["lab/api", "language/tune-0", "language/tune-1"]
    waiting = {each["pod"]: each["reason"] for each in plan["wait"]}
    assert waiting == {"drones/hover-3": "OverShare", "lab/index": "NeverFits"}
