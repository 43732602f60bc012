"""What each stand-in needs in the cluster, and its loop."""

import asyncio
import logging
import sys

import uvloop

from quotagate.api.crd_schema import definition
from quotagate.common.errors import InputError
from quotagate.kube.client import Client, connect
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.kube.resources import NODE_POOLS, PROVISIONING_REQUESTS
from quotagate.sandbox.autoscalers.cloud import Cloud, log
from quotagate.sandbox.autoscalers.cluster_autoscaler import ClusterAutoscaler
from quotagate.sandbox.autoscalers.karpenter import Karpenter

KARPENTER, CLUSTER_AUTOSCALER = "karpenter", "cluster-autoscaler"
SERVED = {KARPENTER: NODE_POOLS, CLUSTER_AUTOSCALER: PROVISIONING_REQUESTS}


def crd_of(autoscaler: str) -> Json:
    """It checks no field."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return definition(SERVED[autoscaler], [], anything, []) | {
        "metadata": {"name": str(SERVED[autoscaler])}
    }


async def run(client: Client, autoscaler: str, period: float = 1) -> None:
    cloud = Cloud(client)
    stand_in = Karpenter(cloud) if autoscaler == KARPENTER else ClusterAutoscaler(cloud)
    while True:
        try:
            await cloud.look()
            await stand_in.act()
        except (KubeError, InputError, KeyError) as error:
            log.warning("skipped a round: %r", error)
        await asyncio.sleep(period)


async def _main(kubeconfig: str, autoscaler: str) -> None:
    async with connect(kubeconfig) as client:
        await run(client, autoscaler)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    uvloop.run(_main(*sys.argv[1:]))
