"""Keeps the garbage collector from stalling the webhook.

A full collection visits every pod that the engine holds, although reference counting frees those
anyway. So survivors are frozen out of the collector's sight whenever enough have gathered, and
looked at again only when the heap has doubled.
"""

import asyncio
import gc
import sys

_YOUNG_THRESHOLD = 20_000
_NEVER = 2**30
_MOST_UNFROZEN = 30_000
_PERIOD_SECONDS = 1


async def tame_collector() -> None:
    gc.set_threshold(_YOUNG_THRESHOLD, _NEVER, _NEVER)
    after_full = sys.getallocatedblocks()
    while True:
        if sys.getallocatedblocks() > 2 * after_full:
            gc.unfreeze()
            gc.collect()
            after_full = sys.getallocatedblocks()
            gc.freeze()
        elif len(gc.get_objects()) > _MOST_UNFROZEN:
            gc.collect()
            gc.freeze()
        await asyncio.sleep(_PERIOD_SECONDS)
