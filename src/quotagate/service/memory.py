"""Keeps the garbage collector from stalling the webhook.

A full collection visits every pod that the engine holds, although reference counting frees those
anyway. So survivors are frozen out of the collector's sight, and looked at again only when the
books have been rebuilt, or when the heap has grown far beyond what the cluster's objects explain.
"""

import asyncio
import gc
import sys
from collections.abc import Callable

_MANY_YOUNG = 10_000
# A backstop. With a lower one, each survivor would be visited twice before it is frozen.
_YOUNG_THRESHOLD = 10 * _MANY_YOUNG
_NEVER = 2**30
_PERIOD_SECONDS = 0.25
_PERIODS_A_WEIGHING = 20
# The interpreter and its modules take as many blocks as so many objects do.
_OWN_WEIGHT = 20_000
# A leader that plans reclaims for a long queue is up to 2.6 times as heavy, with no garbage.
_MOST_SWELLING = 3


async def tame_collector(
    count_objects: Callable[[], int | None], count_rebuilds: Callable[[], int]
) -> None:
    """`count_objects` gives None while the cluster is being listed."""
    gc.set_threshold(_YOUNG_THRESHOLD, _NEVER, _NEVER)
    collect_everything()
    scales, rebuilds = Scales(), count_rebuilds()
    while True:
        for _ in range(_PERIODS_A_WEIGHING):
            await asyncio.sleep(_PERIOD_SECONDS)
            _freeze_survivors()
        if (objects := count_objects()) is None:
            continue
        if count_rebuilds() != rebuilds or scales.is_swollen(sys.getallocatedblocks(), objects):
            collect_everything()
            scales, rebuilds = Scales(), count_rebuilds()


class Scales:
    """Takes its first weighing as the usual one."""

    def __init__(self) -> None:
        self._usual: float | None = None

    def is_swollen(self, blocks: int, objects: int) -> bool:
        weight = blocks / (objects + _OWN_WEIGHT)
        self._usual = self._usual or weight
        return weight > _MOST_SWELLING * self._usual


def collect_everything() -> None:
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _freeze_survivors() -> None:
    """Only once many have gathered: a cycle that is frozen while in use outlives its use."""
    young, young_collections, _ = gc.get_count()
    if young > _MANY_YOUNG or young_collections:
        gc.collect()
        gc.freeze()
