import pytest

from quotagate.api.pods.outlook import Outlook, outlook_of, read_outlook
from quotagate.engine.model.decisions import Limit, Reason, ReservationState, Wait
from quotagate.engine.model.objects import Pod


def read(text):
    return read_outlook(text)


def test_a_plan_is_stored_with_its_time_and_only_the_namespaces_own_victims():
    victims = (Pod("1", "b", "secret", {}, {}), Pod("2", "a", "own", {}, {}))
    wait = Wait(
        Reason.RECLAIM_PLANNED, "", victims=victims, due=60, reservation=ReservationState.PLANNED
    )
    text = outlook_of(wait, "a").annotation
    assert text == '{"evictsAt":"1970-01-01T00:01:00Z","victims":["a/own"],"held":true}'
    assert read(text) == Outlook("1970-01-01T00:01:00Z", ("a/own",), held=True)


def test_most_waits_need_no_annotation():
    limit = Limit("max", "a", "gpu", 4, 4, 1)
    assert outlook_of(Wait(Reason.AT_MAX, "", (limit,)), "a").annotation is None
    assert outlook_of(Wait(Reason.EVICTION_REFUSED, "", due=60), "a").annotation is None
    assert outlook_of(Wait(Reason.AT_MAX, "", (limit._replace(held=1),)), "a").held


@pytest.mark.parametrize(
    "text", [None, "", "{", "[]", '{"startsBy":1}', pytest.param('{"x":' + "[" * 10**5, id="deep")]
)
def test_a_missing_or_damaged_annotation_says_nothing(text):
    assert read(text) == Outlook()
