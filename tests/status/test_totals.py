"""The dashboard's totals have the capacity that `tree` divides."""

import pytest

from quotagate.common.steps import at_once
from quotagate.status.totals import Total, totals_of
from quotagate.status.tree import tree_of_quotas
from tests.support.manifests.written import node, pod, quota
from tests.support.states import state_with

CORDONED = node("out", 8, unschedulable=True)
DEAD = node("out", 8, conditions=[{"type": "Ready", "status": "Unknown"}])


@pytest.mark.parametrize(
    ("out", "running", "cordoned"),
    [(CORDONED, 0, 0), (CORDONED, 3, 3), (DEAD, 0, 0), (DEAD, 3, 0)],
)
def test_a_node_that_is_out_counts_only_with_what_still_runs_on_it(out, running, cordoned):
    pods = [pod(f"p{number}", node="out") for number in range(running)]
    state = state_with([node("n", 4), out, quota("a", 12), *pods])
    capacity = (4 + running) * 1000
    assert tree_of_quotas(state).quotas["a"].capacity["cpu"] == capacity
    assert at_once(totals_of(state)) == [Total("cpu", capacity, running * 1000, cordoned * 1000)]


def test_a_cordoned_node_counts_in_full_within_the_grace():
    state = state_with([node("n", 4), CORDONED, quota("a", 12)])
    state.nodes.set(state.nodes.by_name["out"]._replace(unavailable_since=state.now()))
    assert at_once(totals_of(state)) == [Total("cpu", 12_000, 0, 8000)]
