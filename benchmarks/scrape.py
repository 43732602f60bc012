"""How long a scrape of 10,000 quotas keeps the event loop from the webhook.

python -m benchmarks.scrape
"""

import asyncio
import gc
import statistics
import time
from functools import partial

import aiohttp
from aiohttp.test_utils import TestServer

from quotagate.api import keys
from quotagate.api.quotas.quota import quota_manifest
from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.policy import Policy
from quotagate.kube.watcher import Applied
from quotagate.service.http import application
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.quotas import quota_gauges
from quotagate.service.metrics.registry import Metrics
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values

QUOTAS = 10_000
PARENTS = 100
AMOUNTS = {"cpu": 8000, "memory": 32 << 30, "nvidia.com/gpu": 1}
STORED = {"uid": "u", "resourceVersion": "1", "creationTimestamp": "2025-01-01T00:00:00Z"}


def filled_state(metrics: Metrics) -> LiveState:
    state = LiveState(None, Policy(), build_reader(Values()), Rules(), metrics)  # type: ignore[arg-type]
    for n in range(QUOTAS):
        labels = {keys.IS_PARENT: "true"} if n < PARENTS else {keys.PARENT: f"q{n % PARENTS}"}
        manifest = quota_manifest(f"q{n}", "quotas", {"min": AMOUNTS, "max": AMOUNTS}, labels)
        manifest["metadata"] |= STORED
        state.quota_informer.handle(Applied(manifest))
        metrics.wait_seconds.labels(f"q{n}", "AtMax").observe(1)
    return state


async def scrape(url: str) -> int:
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return sum([len(chunk) async for chunk in response.content.iter_any()])


async def main() -> None:
    metrics = Metrics()
    gauges = partial(quota_gauges, filled_state(metrics))
    # As serve does with what it has loaded.
    gc.freeze()
    app = application(metrics, gauges, ready=lambda: None, serving=lambda: None)
    async with TestServer(app) as server:
        started, gaps = time.process_time(), []
        scraping = asyncio.create_task(scrape(str(server.make_url("/metrics"))))
        while not scraping.done():
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            gaps.append(1000 * (time.perf_counter() - before - 0.001))
    print(f"{scraping.result() / 1e6:.0f} MB in {time.process_time() - started:.1f} s of CPU")
    print(
        f"the loop was late by {statistics.median(gaps):.0f} ms at the median, "
        f"{statistics.quantiles(gaps, n=100)[-1]:.0f} ms at p99 and {max(gaps):.0f} ms at most"
    )


if __name__ == "__main__":
    asyncio.run(main())
