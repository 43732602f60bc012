"""The Helm chart, as the real helm renders it."""

import json
import subprocess

import yaml

from quotagate.sandbox.binaries import ensure_binaries
from tests.support.paths import ROOT

CHART = ROOT / "charts" / "quotagate"
HOME = "quotagate-system"


def helm_template(values, chart=CHART, flags=()):
    command = [ensure_binaries()["helm"], "template", "quotagate", chart, "--namespace", HOME]
    return subprocess.run(
        [*command, "--kube-version=1.30.0", "--values=-", *flags],
        input=json.dumps(values),
        capture_output=True,
        text=True,
    )


def rendered(chart=CHART, **values):
    done = helm_template(values, chart)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def only(kind, manifests):
    [found] = [each for each in manifests if each["kind"] == kind]
    return found


def container_of(workload):
    [container] = workload["spec"]["template"]["spec"]["containers"]
    return container
