"""The patch that `validate` prints, on a real cluster."""

import json
import shlex

import pytest

from quotagate.api import keys
from quotagate.kube.errors import ApiError
from tests.support.cluster.waiting import wait_for

RUN = ("-n", "ci", "run", "new", "--image=x", f"--labels={keys.QUOTA_NAME}=team")


def test_the_printed_patch_lets_a_namespace_in(cluster):
    def validate():
        kinds = "eq,ns,nodes,pods,ds,deploy,sts,jobs,cronjobs"
        dump = cluster.kubectl("get", kinds, "-A", "-o", "yaml").stdout
        done = cluster.quotagate("validate", "-", "-o", "json", input=dump, check=False)
        return done.returncode, json.loads(done.stdout)["problems"]

    cluster.node()
    cluster.quota("team", {"cpu": 2}, {"cpu": 2}, namespace="team")
    cluster.pod("old", "team", namespace="ci")
    cluster.serve()
    with pytest.raises(ApiError, match="not open to pods of namespace ci"):
        cluster.pod("new", "team", namespace="ci")
    status, [problem] = validate()
    assert (status, problem["rule"]) == (1, "namespace-not-allowed")
    cluster.kubectl(*shlex.split(problem["fixes"][0])[1:])
    wait_for(lambda: cluster.kubectl(*RUN, check=False).returncode, 0)
    cluster.wait_running("new")
    assert validate() == (0, [])
