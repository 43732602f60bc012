"""promtool runs the chart's alerts on the series of alert_cases.yaml."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.chart import only, rendered

# As text, since YAML would read 0x30 as a number.
CASES = yaml.load(Path(__file__).with_name("alert_cases.yaml").read_text(), yaml.BaseLoader)
MINUTES = 30


def rule_test(alert, series, expected_by_minute):
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [
            {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": expected}
            for minute, expected in expected_by_minute.items()
        ],
    }


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool: apt install prometheus")
def test_each_alert_fires_when_it_should_and_is_quiet_otherwise(tmp_path):
    rules = only("PrometheusRule", rendered(alerts={"enabled": True}))["spec"]
    alerts = {each["alert"]: each for each in rules["groups"][0]["rules"]}
    assert CASES.keys() == alerts.keys()
    tests = []
    for name, case in CASES.items():
        firing = {
            "exp_labels": alerts[name]["labels"] | case.get("labels", {}),
            "exp_annotations": {"summary": case["says"]},
        }
        tests.append(rule_test(name, case["fires"], {MINUTES: [firing]}))
        tests.append(rule_test(name, case["quiet"], {n: [] for n in range(MINUTES + 1)}))
    (tmp_path / "rules").write_text(json.dumps(rules))
    (tmp_path / "tests").write_text(json.dumps({"rule_files": ["rules"], "tests": tests}))
    done = subprocess.run(
        ["promtool", "test", "rules", "tests"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
