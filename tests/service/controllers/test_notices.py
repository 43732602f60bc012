from quotagate.api.pods.condition import RELEASED, Condition
from quotagate.engine.model.objects import Pod
from quotagate.service.controllers.status.wait_events import WaitEvents

POD = Pod("uid", "ns", "name", {}, {})
AT_MAX = Condition("False", "AtMax", "the numbers")


class Recorder:
    def __init__(self):
        self.now = 0
        self.reasons = []
        self.notices = WaitEvents(self, lambda: self.now)

    def emit(self, resource, subject, reason, message, kind):
        self.reasons.append(reason)


def test_a_reason_is_posted_once_and_again_before_the_event_expires():
    recorder = Recorder()
    recorder.notices.post(POD, AT_MAX, is_news=True)
    for recorder.now, posted in ((600, 1), (1801, 2), (2400, 2)):
        recorder.notices.post(POD, AT_MAX, is_news=False)
        assert recorder.reasons == ["AtMax"] * posted


def test_a_release_is_no_event():
    recorder = Recorder()
    recorder.notices.post(POD, RELEASED, is_news=True)
    assert recorder.reasons == []
