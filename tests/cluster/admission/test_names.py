"""`validate` and the real API server agree on names."""

from tests.support.commands import broken_rules
from tests.support.manifests.things import template, thing
from tests.support.manifests.written import quota

LONG = "a" * 64
NAMES = ("a.b", "A_b", "a..b", LONG, "a" * 53)


def _workload(restart):
    spec = template(labels={"app": "a"})
    spec["template"]["spec"] |= {
        "containers": [{"name": "main", "image": "x"}],
        "restartPolicy": restart,
    }
    return spec


def test_validate_refuses_exactly_the_names_that_the_api_server_does(cluster):
    job = _workload("Never")
    selecting = _workload("Always") | {"selector": {"matchLabels": {"app": "a"}}}
    kinds = [
        ("v1", "Namespace", {}),
        ("v1", "Node", {}),
        ("v1", "Pod", job["template"]["spec"]),
        ("batch/v1", "Job", job),
        ("batch/v1", "CronJob", {"schedule": "@daily", "jobTemplate": {"spec": job}}),
        *(("apps/v1", kind, selecting) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
        ("policy/v1", "PodDisruptionBudget", {"minAvailable": 1}),
        ("resource.k8s.io/v1", "DeviceClass", {}),
    ]
    cluster.needs_kubernetes(34)
    given = [thing(version, kind, name, spec) for version, kind, spec in kinds for name in NAMES]
    items = {"apiVersion": "v1", "kind": "List", "items": given}
    flags = ("--dry-run=server", "--validate=false", "-o", "name")
    done = cluster.kubectl("create", "-f", "-", *flags, input=items, check=False)
    taken = {
        (line.split("/")[0].split(".")[0], line.split("/")[1]) for line in done.stdout.splitlines()
    }
    passed = {
        (each["kind"].lower(), each["metadata"]["name"])
        for each in given
        if not broken_rules([quota("q"), each])
    }
    assert 0 < len(taken) < len(given)
    assert passed == taken
