"""No budget or grace period keeps a pod for long past its run-time limit, or through a drain."""

import pytest

from quotagate.engine.model.terms import Terms
from tests.engine.strict import HOUR, MINUTE, WEEK, borrowed

DEADLINE = 15 * MINUTE
ENDS = {"limit": (Terms(max_run_time=HOUR), HOUR), "drain": (Terms(drain=True), 0)}


def stubborn(how, terms, **policy):
    fields = {"grace": WEEK if how == "grace" else 30, "labels": {"app": "web"}}
    play = borrowed(1, pod=lambda _: fields, **policy)
    if how == "budget":
        play.budget("never", app="web")
    if how == "deletes itself":
        play.terminate("b0", WEEK)
    play.engine.set_terms("b", terms)
    return play


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("how", ["budget", "grace", "deletes itself"])
def test_it_is_gone_at_the_deadline_and_no_sooner(how, end):
    terms, after = ENDS[end]
    play = stubborn(how, terms)
    assert play.wait(after + DEADLINE - 1).running() == ["b0"]
    assert play.wait(1).running() == []


@pytest.mark.parametrize("end", ENDS)
def test_an_admin_can_let_budgets_hold(end):
    terms = ENDS[end][0]
    for play in (
        stubborn("budget", terms._replace(keep_budgets=True)),
        stubborn("budget", terms, reclaim_deadline=None),
    ):
        assert play.wait(2 * HOUR).running() == ["b0"]


@pytest.mark.parametrize("instead", [Terms(), Terms(max_run_time=WEEK)])
def test_it_stays_if_its_limit_is_lifted_in_time(instead):
    play = stubborn("budget", Terms(max_run_time=HOUR))
    play.wait(HOUR + MINUTE).engine.set_terms("b", instead)
    assert play.wait(HOUR).running() == ["b0"]


def test_the_deadline_does_not_count_from_before_the_limit_was_known():
    play = stubborn("budget", Terms())
    play.wait(WEEK).engine.set_terms("b", Terms(max_run_time=HOUR))
    assert play.wait(DEADLINE - 1).running() == ["b0"]
    assert play.wait(1).running() == []
