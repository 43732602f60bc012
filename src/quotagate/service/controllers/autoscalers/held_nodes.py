"""Keeps the nodes that we hold from scale-down. An autoscaler sees only that they are empty."""

import asyncio
import logging
from functools import partial

from quotagate.api.autoscalers.cluster_autoscaler import SCALE_DOWN_DISABLED
from quotagate.api.autoscalers.karpenter import DO_NOT_DISRUPT, NODE_POOL
from quotagate.api.autoscalers.scale_down import marking, unmarking
from quotagate.kube.conflicts import rewrite
from quotagate.kube.errors import KubeError, NotLeading
from quotagate.kube.resources import NODES
from quotagate.service.controllers.term import Term
from quotagate.service.install.autoscalers import marked_nodes
from quotagate.service.tasks import wait_until

log = logging.getLogger(__name__)

# Karpenter takes 15 s to confirm that a node is empty.
_PERIOD_SECONDS = 1
_AFTER_A_FAILURE_SECONDS = 10


async def keep_held_nodes(term: Term) -> None:
    state = term.state
    while not state.autoscalers.are_seen:  # noqa: ASYNC110
        await asyncio.sleep(_PERIOD_SECONDS)
    marked, last_failure = set(await marked_nodes(term.client)), ""

    while True:
        await asyncio.sleep(_PERIOD_SECONDS)
        await wait_until(lambda: state.current)
        held = {name: mark for name in state.engine.held_nodes() if (mark := _mark_for(term, name))}
        for name in sorted(held.keys() ^ marked):
            try:
                if name in held:
                    await rewrite(
                        term.client, NODES, name, "", partial(marking, marks=[held[name]])
                    )
                else:
                    await rewrite(term.client, NODES, name, "", unmarking)
                marked ^= {name}
            except KubeError as error:
                if str(error) != last_failure and not isinstance(error, NotLeading):
                    log.warning("cannot keep held nodes from scale-down: %s", error)
                last_failure = str(error)
                await asyncio.sleep(_AFTER_A_FAILURE_SECONDS)
                break


def _mark_for(term: Term, name: str) -> str | None:
    """That of the autoscaler which could remove it."""
    if (node := term.state.engine.node(name)) and NODE_POOL in node.labels:
        return DO_NOT_DISRUPT
    return SCALE_DOWN_DISABLED if node and term.state.autoscalers.statuses.by_key else None
