"""What `validate --live` finds in an installation that is out of order."""

import json

from quotagate.api.own_objects import DEFAULT_NAMESPACE as HOME
from quotagate.api.own_objects import LEASE, OFF_MARKER
from quotagate.kube import resources as kinds
from tests.support.cluster import objects
from tests.support.cluster.waiting import wait_for
from tests.support.commands import run


def test_a_job_at_risk_an_unreachable_webhook_no_leader_and_the_off_switch(cluster):
    def finding(rule):
        flags = ("--kubeconfig", cluster.plane.kubeconfig, "-o", "json")
        problems = json.loads(run("validate", "--live", *flags).stdout)["problems"]
        return next((each for each in problems if each["rule"] == rule), {"message": ""})

    serve = cluster.serve()
    cluster.quota("vision", {"cpu": 0}, {"cpu": 4})
    job = objects.job("train", "vision")
    job["spec"]["activeDeadlineSeconds"] = 3600
    cluster.create(kinds.JOBS, job)
    at_risk = wait_for(lambda: finding("job-at-risk")["message"])
    assert "Job default/train: its activeDeadlineSeconds, 1h, counts while" in at_risk
    assert not finding("not-in-force")["message"]

    # Its lease outlasts it, so it looks like a leader that the API server cannot reach.
    serve.kill()
    assert "cannot reach the webhook" in finding("not-in-force")["message"]

    lapsed = {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}
    cluster.patch(kinds.LEASES, LEASE, lapsed, HOME)
    assert finding("not-in-force")["message"] == "no replica leads, so no waiting pod starts"

    cluster.create(kinds.CONFIG_MAPS, {"metadata": {"name": OFF_MARKER, "namespace": HOME}})
    off = finding("not-in-force")
    assert off["message"] == "quotagate is switched off"
    assert off["fixes"] == [f"kubectl -n {HOME} delete configmap {OFF_MARKER}"]
