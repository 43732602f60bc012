"""Tries a suspension on each new job as a dry run, to learn early if it would not be stored."""

import asyncio
import logging

from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError, KubeError, tolerating
from quotagate.service.controllers.events import Events
from quotagate.service.controllers.owner_events import warn_of_hazard
from quotagate.service.informers.live_state import LiveState
from quotagate.workloads.kinds.table import JOB
from quotagate.workloads.model import Hazard, Owner
from quotagate.workloads.suspension import is_suspended, noting_refusal, trial

log = logging.getLogger(__name__)

# The API server's answers that another try would not change.
WILL_NOT_CHANGE = (400, 403, 405, 422)
_PERIOD_SECONDS = 1


def dropped(owner: Owner) -> str:
    return f"it cannot be suspended, since its CRD has no field {owner.kind.suspend}"


def refused(error: ApiError) -> str:
    return f"it cannot be suspended: {error}"


async def try_suspensions(client: Client, state: LiveState, events: Events) -> None:
    tried: set[str] = set()
    while True:
        # Those whose `suspend` is a field of some CRD, which may lack it.
        custom = (s for s in state.owners if s.kind.suspend and s.kind is not JOB)
        owners = {key: owner for store in custom for key, owner in store.by_key.items()}
        tried &= {owner.uid for owner in owners.values()}
        for key, owner in owners.items():
            if owner.uid not in tried and _may_be_reclaimed(state, key, owner):
                try:
                    await _try(client, events, owner)
                    tried.add(owner.uid)
                except KubeError as error:
                    log.debug("cannot try a suspension of %s: %s", owner.title, error)
        await asyncio.sleep(_PERIOD_SECONDS)


def _may_be_reclaimed(state: LiveState, key: str, owner: Owner) -> bool:
    if not owner.may_suspend or not (pod := state.workloads.some_pod_of(key)):
        return False
    is_in_quota = state.engine.membership(pod.namespace, pod.quota).gated
    return is_in_quota and state.top_owner(pod.uid) is owner


async def _try(client: Client, events: Events, owner: Owner) -> None:
    """Raises KubeError if it is to be tried again."""
    path, where = owner.kind.suspend or "", (owner.kind.resource, owner.name, owner.namespace)
    try:
        stored = await client.patch(*where, trial(owner.uid, path), dry_run=True)
        why = None if is_suspended(stored, path) else dropped(owner)
    except ApiError as error:
        if error.status not in WILL_NOT_CHANGE:
            raise
        why = refused(error)
    if why == owner.refusal:
        return
    with tolerating(*WILL_NOT_CHANGE):
        await client.patch(*where, noting_refusal(owner.uid, why))
        return
    if why:
        warn_of_hazard(events, owner.namespace, Hazard(owner.reference, why))
