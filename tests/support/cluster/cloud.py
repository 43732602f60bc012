"""The sandbox's stand-in autoscalers, on the harness's own event loop."""

import asyncio
from contextlib import contextmanager

from quotagate.kube import resources as kinds
from quotagate.sandbox.autoscalers import running
from quotagate.sandbox.autoscalers.cloud import CLOUD, InstanceType, cloud_manifest
from quotagate.sandbox.nodes import GPU
from quotagate.service.tasks import cancel
from tests.support.cluster.waiting import wait_for


def gpu_type(name="gpu", most=8, **fields):
    return InstanceType(name, {"cpu": "64", "memory": "64Gi", GPU: "8"}, most, **fields)


def define(cluster, autoscaler):
    cluster.create(kinds.CRDS, running.crd_of(autoscaler))
    wait_for(lambda: cluster.plane.api.serves(running.SERVED[autoscaler].path()))


def change_cloud(cluster, **data):
    data = {key.replace("_", "-"): value for key, value in data.items()}
    cluster.patch(kinds.CONFIG_MAPS, CLOUD[0], {"data": data}, CLOUD[1])


@contextmanager
def autoscaling(cluster, autoscaler, *types, delay="1s", unneeded="1h", out_of_stock=""):
    async def start():
        return asyncio.create_task(running.run(cluster.api.client, autoscaler, period=0.3))

    cloud = cloud_manifest(types, delay, unneeded)
    cloud["data"]["out-of-stock"] = out_of_stock
    cluster.api.run(cluster.api.client.apply(kinds.CONFIG_MAPS, cloud))
    task = cluster.api.run(start())
    try:
        yield
    finally:
        cluster.api.run(cancel(task))
        for name in (CLOUD[0], kinds.AUTOSCALER_STATUS_NAME):
            cluster.api.run(cluster.api.client.delete(kinds.CONFIG_MAPS, name, CLOUD[1]))
        for pool in cluster.list(kinds.NODE_POOLS) if autoscaler == running.KARPENTER else ():
            cluster.delete(kinds.NODE_POOLS, pool["metadata"]["name"])
