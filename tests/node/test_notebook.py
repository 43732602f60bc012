"""KubeSpawner's default of 60 s to start, against the default reclaim delay of 30 s."""

from urllib.request import ProxyHandler, build_opener

from quotagate.sandbox.nodes import GPU
from tests.node.harness import BORROWER, GPUS, OWNER
from tests.node.images import PYTHON
from tests.support.cluster.notebook import POD, needs_kubespawner, spawn_notebook
from tests.support.cluster.waiting import wait_for

pytestmark = needs_kubespawner


def status_of(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=5) as answer:
            return answer.status
    except OSError as error:
        return error


def test_a_notebook_within_its_min_starts_through_a_reclaim_and_says_why_it_waits(cluster):
    cluster.shell("trainer", BORROWER, "trap 'sleep 3; exit 143' TERM; sleep 86400 & wait", GPUS)
    cluster.wait_running("trainer")

    url, progress = spawn_notebook(
        cluster,
        namespace=OWNER,
        extra_resource_limits={GPU: "1"},
        image=PYTHON,
        cmd=["python", "-m", "http.server", "8888"],  # In place of Jupyter.
    )

    assert cluster.evictions() == ["trainer"]
    [reason] = cluster.events(POD, "ReclaimPlanned")
    assert any(reason["message"] in message for message in progress)
    wait_for(lambda: status_of(url), 200)
