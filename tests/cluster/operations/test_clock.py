"""A step of the machine's clock, as when NTP corrects it under a running service."""

import re
import time
from datetime import datetime

from tests.support.cluster.waiting import wait_for

HOUR = 3600
# Python runs this before `serve`, whose clock is then ahead for as long as the marker exists.
AHEAD = """
import os, time
true_time = time.time
time.time = lambda: true_time() + {seconds} * os.path.exists({marker!r})
"""


def test_a_step_back_of_the_clock_delays_no_reclaim_and_messages_follow_it(cluster, tmp_path):
    marker = tmp_path / "ahead"
    marker.touch()
    (tmp_path / "sitecustomize.py").write_text(AHEAD.format(seconds=HOUR, marker=str(marker)))
    cluster.node(cpu=1)
    serve = cluster.serve("--reclaim-delay", "6s", env={"PYTHONPATH": str(tmp_path)})
    cluster.quota("a", 1)
    cluster.quota("b")
    cluster.pod("borrower", "b")
    cluster.wait_running("borrower")
    cluster.pod("owner", "a")

    def hours_until_the_eviction():
        said = cluster.wait_reason("owner", "ReclaimPlanned")["message"]
        due = datetime.fromisoformat(re.search(r"\d{4}-\S+Z", said).group())
        return round((due.timestamp() - time.time()) / HOUR)

    assert hours_until_the_eviction() == 1
    marker.unlink()
    wait_for(hours_until_the_eviction, 0)
    cluster.wait_running("owner")
    assert cluster.evictions() == ["borrower"]
    assert "clock jumped by -3600 s" in serve.logs()
    assert serve.metric("quotagate_rebuilds_total") == 0
