from tests.support.cluster.dask_operator import (
    DASK_JOBS,
    START_SECONDS,
    dask_job,
    dask_operator,
    dask_pod,
    job_status,
    needs_dask,
)
from tests.support.cluster.waiting import wait_for

pytestmark = needs_dask


def test_a_dask_job_loses_its_workers_first_and_holds_nothing_without_its_runner(cluster):
    cluster.node(gpu=5)
    with dask_operator(cluster, "borrower"):
        cluster.serve()
        cluster.quota("owner", {"gpu": 5}, namespace="owner")
        cluster.quota("borrower", {"gpu": 0}, namespace="borrower")
        pods = {"runner": dask_pod(1), "scheduler": dask_pod(), "worker": dask_pod(2)}
        cluster.create(DASK_JOBS, dask_job("etl", "borrower", workers=2, **pods))
        wait_for(lambda: len(cluster.running("etl")), 4, timeout=START_SECONDS)
        [warning] = wait_for(lambda: cluster.events("etl", "EvictionMayFail"))
        assert warning["involvedObject"]["kind"] == "DaskJob" and "runner" in warning["message"]

        workers = cluster.running("etl-default-worker")
        cluster.pod("most", gpu=4, namespace="owner")
        cluster.wait_running("most")
        assert sorted(cluster.evictions()) == workers
        cluster.delete_pod("most")
        cluster.wait_running("etl", 4)
        wait_for(lambda: job_status(cluster, "etl"), "Running")

        cluster.pod("all", gpu=5, namespace="owner")
        cluster.wait_running("all")
        assert "etl-runner" in cluster.evictions()
        cluster.delete_pod("all")
        cluster.wait_gone("all")
        for worker in cluster.wait_gated("etl-default-worker", 2):
            cluster.wait_reason(worker, "GangIncomplete")
        cluster.pod("next", gpu=5, namespace="borrower")
        cluster.wait_running("next")
