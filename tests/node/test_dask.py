"""Dask's own operator, and a real Dask computation in its pods."""

from quotagate.kube import resources as kinds
from tests.node.harness import BORROWER, GPUS, OWNER
from tests.node.images import DASK
from tests.node.node import ADDRESS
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

# Its tasks are in progress from before the reclaim until new workers have come.
PROGRAM = """
import time
from distributed import Client, Event

def square(number):
    Event("finish").wait()
    return number * number

client = Client(timeout=120)
client.wait_for_workers(2)
first = set(client.nthreads())
squares = client.map(square, range(10))
print("computing")
while not set(client.nthreads()) - first:
    time.sleep(0.2)
Event("finish").set()
print("result", sum(client.gather(squares)))
"""


def python_pod(*arguments, gpus=0):
    # There is no DNS, so the scheduler listens at the node's address.
    env = [{"name": "DASK_SCHEDULER_ADDRESS", "value": f"tcp://{ADDRESS}:8786"}]
    return dask_pod(gpus, image=DASK, command=["python", *arguments], env=env)


def test_a_dask_job_gets_its_result_although_all_its_workers_were_reclaimed(cluster):
    cluster.shorten_the_reclaim_delay()
    scheduler = python_pod("-m", "distributed.cli.dask_scheduler", f"--host={ADDRESS}")
    job = dask_job(
        "etl",
        BORROWER,
        runner=python_pod("-c", PROGRAM),
        scheduler=scheduler | {"hostNetwork": True},
        worker=python_pod("-m", "distributed.cli.dask_worker", "--no-nanny", gpus=GPUS // 2),
        workers=2,
    )
    with dask_operator(cluster, BORROWER):
        cluster.create(DASK_JOBS, job)
        wait_for(lambda: "computing" in cluster.output("etl-runner"), timeout=START_SECONDS)
        [warning] = wait_for(lambda: cluster.events("etl", "EvictionMayFail"))
        assert warning["involvedObject"]["kind"] == "DaskJob" and "runner" in warning["message"]

        workers = cluster.running("etl-default-worker")
        cluster.claim()
        wait_for(lambda: cluster.running("claim"), timeout=60)
        assert sorted(cluster.evictions()) == workers
        assert job_status(cluster, "etl") == "Running"

        cluster.delete(kinds.PODS, "claim", OWNER)
        wait_for(lambda: job_status(cluster, "etl"), "Successful", timeout=60)
        assert "result 285" in cluster.output("etl-runner")
