from tests.support.cluster.notebook import POD, needs_kubespawner, spawn_notebook

pytestmark = needs_kubespawner


def test_a_notebook_within_its_min_starts_through_a_reclaim_and_says_why_it_waits(cluster):
    cluster.node(gpu=1)
    cluster.serve("--reclaim-delay", "3s")
    cluster.quota("notebooks", {"gpu": 1}, namespace="notebooks")
    cluster.quota("training", {"gpu": 0}, namespace="training")
    cluster.pod("borrower", gpu=1, namespace="training")
    cluster.wait_running("borrower")

    gpu = {"nvidia.com/gpu": "1"}
    url, progress = spawn_notebook(cluster, namespace="notebooks", extra_resource_limits=gpu)

    assert url == f"http://{cluster.get_pod(POD)['status']['podIP']}:8888"
    assert cluster.evictions() == ["borrower"]
    [reason] = cluster.events(POD, "ReclaimPlanned")
    assert any(reason["message"] in message for message in progress)
    assert not any("training/borrower" in message for message in progress)
