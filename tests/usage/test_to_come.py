"""Room that is held for pods to come is billed to the job's quota."""

from quotagate.common.steps import at_once
from quotagate.engine.model.objects import Flavor, GangSpec, PodTemplate, Role, Stage
from quotagate.engine.model.terms import Terms
from quotagate.service.controllers.usage.readings import Readings
from quotagate.usage.daily import Holder, Split
from quotagate.usage.meter import Meter
from tests.engine.stage import Play

ANN = {"labels": {"user": "ann"}}


class Billing:
    """Reads what the engine says has changed, as the leader does."""

    def __init__(self, play):
        self.play, self.meter = play, Meter(int(play.now), {})
        self.readings = Readings(self.meter)
        self.readings.follow({"a": Terms(members_by="user")})

    def wait(self, seconds):
        engine = self.play.settle().engine
        at_once(self.readings.take(engine, engine.take_changed().quotas, int(self.play.now)))
        self.meter.advance(int(self.play.wait(seconds).now))
        return self

    @property
    def sheet(self):
        (sheet,) = self.meter.sheets.values()
        return sheet

    def seconds(self, resource="gpu"):
        return self.sheet.lines[("a",)].get(resource)

    def off_node(self):
        return {key: held.off_node["gpu"] for key, held in self.sheet.holders[("a",)].items()}


def holding_seven():
    play = Play({"gpu": 8, "cpu": 8}, max_gang_hold=60)
    play.quota("a", 5)
    spec = GangSpec(1, min_resources={"gpu": 7}, timeout=2e9)
    play.add("tiny", "a", {"cpu": 1}, gang="g", gang_spec=spec, **ANN)
    return play.settle()


def test_min_resources_are_billed_off_node_to_the_member_until_the_hold_ends():
    billing = Billing(holding_seven()).wait(60).wait(100)
    assert billing.seconds() == Split(guaranteed=5 * 60, borrowed=2 * 60)
    assert billing.off_node() == {Holder("ns", "ann"): 7 * 60}


def test_after_a_gap_it_counts_from_the_first_reading():
    billing = Billing(play := holding_seven())
    start, end = int(play.now), int(play.wait(40).now)
    billing.meter.lose_sight(start, end)
    at_once(billing.readings.recall(play.engine, "a", end))
    at_once(billing.readings.resume(play.engine, end))
    billing.meter.advance(end + 10)
    assert sum(billing.seconds()) == 7 * 10


def test_a_staged_worker_costs_the_same_before_and_after_it_comes_and_on_its_flavor():
    play, flavor = Play(8), Flavor("any", "gpu", ())
    play.engine.set_flavor(flavor)
    play.quota("a")
    worker = Role("worker", 1, True, PodTemplate({"gpu": 4}, {"gpu": 4}))
    job = {"gang": "g", "gang_spec": GangSpec(2, roles=(Role("leader", 1), worker))} | ANN
    play.add("leader", "a", 1, role="leader", **job)
    billing = Billing(play).wait(10)
    play.add("worker", "a", 4, role="worker", **job)
    billing.wait(20)
    assert sum(billing.seconds()) == sum(billing.seconds(flavor.key)) == 5 * 30
    assert billing.off_node() == {Holder("ns", "ann"): 4 * 10}


def test_a_restart_is_billed_once_while_an_old_pod_stops_and_still_when_no_pod_is_left():
    play = Play(4, 4)
    play.quota("a")
    play.engine.set_restartable("job", 1)
    job = {"gang": "g", "gang_spec": GangSpec(2), "restarted_by": ("job", 0)} | ANN
    play.add_many("old", 2, "a", 4, **job)
    billing = Billing(play).wait(10)
    play.change("old0", stage=Stage.FAILED)
    play.settle().delete("old0")
    play.change("old1", grace_ends=play.now + 30)
    billing.wait(20)
    play.delete("old1")
    billing.wait(30)
    assert sum(billing.seconds()) == 8 * 60
    assert billing.off_node() == {Holder("ns", "ann"): 4 * 20 + 8 * 30}
    play.engine.set_restartable("job", 0)
    assert sum(billing.wait(100).seconds()) == 8 * 60


def test_room_that_is_kept_for_a_window_is_not_billed():
    play = Play(8)
    play.quota("a")
    play.quota("b")
    play.add("borrower", "b", 8)
    terms = Terms(min={"gpu": 8}, lending_limit={"gpu": 0}, calls_in_loans=True)
    play.settle().engine.set_terms("a", terms)
    billing = Billing(play).wait(1).wait(60).wait(60)
    assert play.evicted
    assert not any(("a",) in sheet.lines for sheet in billing.meter.sheets.values())
