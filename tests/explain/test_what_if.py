from quotagate.api import keys
from quotagate.explain.explanation import Evidence, Inquiry
from quotagate.explain.subject import Subject
from quotagate.explain.what_if import add_what_if
from quotagate.status.cluster import ClusterStatus
from tests.support.manifests.written import node, pod, quota
from tests.support.states import state_with


def test_a_pod_that_waits_for_moves_is_explained_with_no_playthrough():
    said = {"type": keys.ADMITTED_CONDITION, "status": "False", "reason": "Moving", "message": "m"}
    state = state_with([node("n", 4), quota("a", 4), pod("p", status={"conditions": [said]})])
    inquiry = Inquiry(Subject("Pod", "p", "a"), Evidence(ClusterStatus(state), pods={}))
    engine = state.engine
    add_what_if(inquiry)
    assert inquiry.answer.notes == [
        "No change is needed: it starts once the pods in its way have been moved."
    ]
    # A playthrough begins with a new engine.
    assert state.engine is engine
