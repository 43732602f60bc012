import pytest

from quotagate.api.pods.outlook import Outlook
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.explain.record import Statement
from quotagate.explain.settling import best_statement


def test_a_start_time_comes_only_from_the_leader_who_holds_the_room():
    own = Wait(Reason.OVER_SHARE, "it starts by 2026-01-01T00:00:00Z", starts_by=1767225600)
    assert best_statement(own, Statement("AtMax", "its max is 4")).outlook.starts_by is None
    promised = Statement("AtMax", "in any words", Outlook(starts_by="2026-02-02T00:00:00Z"))
    assert best_statement(Wait(Reason.AT_MAX, "its max is 4"), promised) == promised


def test_only_the_leader_knows_of_held_room_and_its_words_are_not_what_says_so():
    fresh = Wait(Reason.AT_MAX, "fresh")
    assert best_statement(fresh, Statement("AtMax", "old", Outlook(held=True))).message == "old"
    assert best_statement(fresh, Statement("AtMax", "2 held for other pods")).message == "fresh"


@pytest.mark.parametrize("reason", ["ReclaimDeadline", "EvictionRefused", "Standoff"])
def test_a_reason_that_only_the_leader_can_know_is_not_replaced(reason):
    said = Statement(reason, "as the leader has it")
    assert best_statement(Wait(Reason.RECLAIM_PLANNED, "a copy knows no better"), said) == said
