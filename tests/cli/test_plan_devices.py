"""`plan` with claimed devices."""

from tests.support.commands import plan, run
from tests.support.manifests.claimed import (
    DEVICES,
    device_class,
    from_template,
    resource_slice,
    template,
)
from tests.support.manifests.written import node, pod, quota

CLUSTER = [node("n", 8), device_class(), resource_slice("n", 8), quota("a", {}, {DEVICES: 4})]


def test_claims_count_against_the_max():
    pods = [pod(f"p{n}", **from_template("t")) for n in range(2)]
    found = plan([*pods, *CLUSTER, template("t", 3, namespace="a")])
    assert [each["pod"] for each in found["start"]] == ["a/p0"]
    assert [each["reason"] for each in found["wait"]] == ["AtMax"]


def test_a_worst_case_is_warned_of_and_a_bad_claim_is_named():
    given = [pod(**from_template("t")), *CLUSTER]
    result = run("plan", "-", given=[*given, template("t", "All", namespace="a")])
    assert f"worst case until then: {DEVICES}=8" in result.stderr
    result = run("plan", "-", given=[*given, template("t", -1, namespace="a")])
    assert result.exit_code == 2
    assert "spec.spec.devices.requests[0].exactly.count" in result.stderr
    old = template("t", 1, namespace="a") | {"apiVersion": "resource.k8s.io/v1beta1"}
    assert "only resource.k8s.io/v1" in run("plan", "-", given=[*given, old]).stderr
