"""Five steps. Each does what a team would do, and then checks what the API server shows."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from quotagate.kube import resources as kinds
from quotagate.kube.client import Client
from quotagate.sandbox.demo import objects
from quotagate.sandbox.demo.checks import Statement, Witness
from quotagate.sandbox.demo.objects import CRUNCH, RENDER, SHOP, TRAIN
from quotagate.sandbox.kubelet import RUN_FOR
from quotagate.sandbox.nodes import GPU


class Step(NamedTuple):
    title: str
    introduction: str


class Did(NamedTuple):
    text: str


class Saw(NamedTuple):
    """An outcome that has been checked."""

    text: str


class StepDone(NamedTuple):
    """The cluster is at rest."""


Beat = Step | Did | Saw | Statement | StepDone


async def play(client: Client) -> AsyncIterator[Beat]:
    """Needs an empty cluster that quotagate serves. Raises WrongOutcome."""
    witness = Witness(client)
    for step in STEPS:
        async for beat in step(client, witness):
            yield beat
        yield StepDone()


async def _share(client: Client, witness: Witness) -> AsyncIterator[Beat]:
    yield Step(
        "Three teams share a cluster",
        "Each has a min that it is guaranteed, and may borrow up to its max what the others "
        "leave idle.",
    )
    for node in objects.NODES:
        await client.create(kinds.NODES, node)
    for team in objects.MINS:
        await client.apply(kinds.NAMESPACES, {"metadata": {"name": team}})
    for quota in objects.QUOTAS:
        await client.create(kinds.ELASTIC_QUOTAS, quota)
    yield Did("4 nodes of 8 CPUs and 2 GPUs, and an ElasticQuota for each team")
    for team in objects.MINS:
        await witness.expect_used(team, {"cpu": 0, GPU: 0})


async def _borrow(client: Client, witness: Witness) -> AsyncIterator[Beat]:
    yield Step(
        "batch borrows the idle cluster",
        "Its min is 20 CPUs and 2 GPUs. Nobody else wants anything, so it may have it all.",
    )
    await client.create(kinds.DEPLOYMENTS, RENDER.deployment())
    yield Did("Deployment batch/render: 8 pods of 1 GPU")
    await witness.expect_pods(RENDER, running=8)
    await client.create(kinds.DEPLOYMENTS, CRUNCH.deployment())
    yield Did("Deployment batch/crunch: 16 pods of 2 CPUs")
    await witness.expect_pods(CRUNCH, running=16)
    await witness.expect_used("batch", {"cpu": 32_000, GPU: 8})
    yield Saw("All 24 pods run, on 32 CPUs and 8 GPUs.")


async def _reclaim(client: Client, witness: Witness) -> AsyncIterator[Beat]:
    yield Step(
        "web takes its guarantee back",
        "The cluster is full, but 12 of those CPUs are web's. Borrowers are evicted, but only "
        "as many as needed.",
    )
    await client.create(kinds.DEPLOYMENTS, SHOP.deployment())
    yield Did("Deployment web/shop: 6 pods of 2 CPUs")
    if notice := await witness.notice_of_reclaim(SHOP):
        yield notice
    await witness.expect_pods(SHOP, running=6)
    yield (await witness.expect_evictions({CRUNCH: 6}))[0]
    await witness.expect_used("web", objects.MINS["web"])
    yield Saw("All 6 pods of web run, after exactly 6 evictions. No GPU pod was touched.")
    await witness.expect_pods(CRUNCH, running=10, waiting=6)
    yield Saw("The Deployment replaced its 6 pods. They wait, and say why:")
    yield (await witness.reasons(CRUNCH))[0]


async def _train(client: Client, witness: Witness) -> AsyncIterator[Beat]:
    yield Step(
        "A training gang takes its GPUs back",
        "Its 3 workers are of use only together, and each needs both GPUs of one node.",
    )
    await client.create(kinds.JOBS, TRAIN.distributed_job())
    yield Did("Job training/train: 3 pods of 2 GPUs, with nothing in it for quotagate")
    if notice := await witness.notice_of_reclaim(TRAIN):
        yield notice
    await witness.expect_pods(TRAIN, running=3)
    await witness.expect_evictions({CRUNCH: 6, RENDER: 6})
    await witness.expect_pods(RENDER, running=2, waiting=6)
    for team, minimum in objects.MINS.items():
        await witness.expect_used(team, minimum)
    yield Saw("The gang runs: 3 nodes gave up 2 GPU pods each. Every team now has exactly its min.")


async def _return(client: Client, witness: Witness) -> AsyncIterator[Beat]:
    yield Step("Training ends, and batch borrows again", "Room that comes free is lent at once.")
    workers = await witness.pods(TRAIN)
    finished = {"metadata": {"annotations": {RUN_FOR: "0s"}}}
    for worker in workers:
        await client.patch(kinds.PODS, worker.metadata.name, TRAIN.team, finished)
    await witness.expect_used("training", {"cpu": 0, GPU: 0})
    yield Saw("The workers have finished, and training's used is back to zero.")
    await witness.expect_pods(RENDER, running=8)
    await witness.expect_pods(SHOP, running=6)
    await witness.expect_evictions({CRUNCH: 6, RENDER: 6})
    await witness.expect_used("batch", {"cpu": 20_000, GPU: 8})
    yield Saw("batch has all 8 GPUs again, and nobody else was evicted.")


STEPS = (_share, _borrow, _reclaim, _train, _return)
