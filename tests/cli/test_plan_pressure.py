"""`plan` on pods whose start depends on something other than quota and nodes."""

from tests.support.commands import plan
from tests.support.manifests.written import node, pod, quota


def outcome(answer):
    return [each["pod"] for each in answer["start"]], {
        each["pod"]: each["reason"] for each in answer["wait"]
    }


def test_a_pod_behind_another_gate_leaves_the_room_to_the_next():
    parked = pod("parked", "a", 2, schedulingGates=[{"name": "example.com/data"}])
    answer = plan([quota("a", 2, 2), node("n", 4), parked, pod("ready", "a", 2)])
    assert outcome(answer) == (["a/ready"], {"a/parked": "OtherGate"})


def test_a_resource_that_no_node_reports_needs_the_flag_that_its_message_names():
    shared = pod("shared", "a", 1, schedulerName="sharing-scheduler")
    shared["spec"]["containers"][0]["resources"]["limits"] = {"example.com/gpumem": "3000"}
    manifests = [quota("a", 2, 2), node("n", 4), shared]
    assert "--no-check-nodes" in plan(manifests)["wait"][0]["message"]
    assert outcome(plan(manifests, "--no-check-nodes")) == (["a/shared"], {})
