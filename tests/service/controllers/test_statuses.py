import pytest

from quotagate.engine.model.decisions import GangFigures
from quotagate.service.controllers.status.statuses import phase


@pytest.mark.parametrize(
    ("members", "admitted", "scheduled", "running", "succeeded", "failed", "expected"),
    [
        (1, 0, 0, 0, 0, 0, "Pending"),
        (2, 0, 0, 0, 0, 0, "PreScheduling"),
        (2, 2, 1, 0, 0, 0, "Scheduling"),
        (2, 2, 2, 1, 0, 0, "Scheduled"),
        (2, 2, 2, 2, 0, 0, "Running"),
        (2, 1, 2, 1, 1, 0, "Running"),
        (2, 0, 2, 0, 2, 0, "Finished"),
        (2, 0, 2, 0, 1, 1, "Failed"),
        (4, 0, 2, 0, 0, 2, "PreScheduling"),
    ],
)
def test_the_phase_of_a_gang_of_two(
    members, admitted, scheduled, running, succeeded, failed, expected
):
    gang = GangFigures(2, members, admitted, scheduled, running, succeeded, failed)
    assert phase(gang, 2) == expected
