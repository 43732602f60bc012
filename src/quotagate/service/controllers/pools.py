"""Keeps each profile's root quota in step with the profile and with its nodes."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from quotagate.api import keys
from quotagate.api.pools.annotation import ORPHANED
from quotagate.api.pools.profile import Overlap, Profile, overlaps, root_quota
from quotagate.api.quotas.patch import quota_patch
from quotagate.api.quotas.quota import Quota
from quotagate.engine.model.objects import Node
from quotagate.kube.conflicts import unless_conflict
from quotagate.kube.errors import ApiError, KubeError, NotLeading
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, QUOTA_PROFILES
from quotagate.service.controllers.term import Term
from quotagate.service.controllers.warnings.concerns import Concern, raise_concerns
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import Pacer, run_together
from quotagate.state.pools import StoredProfile

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_RETRY_SECONDS = 2
# Adding up the nodes may take a twentieth of the time, however many there are.
_REST_AFTER_SURVEY = 20


async def keep_pools(term: Term) -> None:
    with term.state.quotas.matching(_is_pool_root) as roots:
        controller = _Controller(term, roots)
        warn = partial(raise_concerns, term.state, term.events, [controller.concerns])
        await run_together(controller.run, warn)


def _is_pool_root(quota: Quota) -> bool:
    return quota.spec.pool_capacity is not None and keys.PROFILE in quota.labels


class _Controller:
    def __init__(self, term: Term, pool_roots: set[str]) -> None:
        self._state = term.state
        self._client = term.client
        self._surveyed: tuple[list[Profile], list[Node]] = [], []
        self._roots: dict[str, Json] = {}
        self._pool_roots = pool_roots
        self._overlaps: list[Overlap] = []
        # By profile: the failure of its last write, and when to try again.
        self._failures: dict[str, tuple[Concern, float]] = {}

    async def run(self) -> None:
        while True:
            started = time.monotonic()
            pools = list(self._state.profiles.by_tree.values())
            if current := self._state.current:
                await self._survey([each.profile for each in pools])
            taken = time.monotonic() - started
            if current:
                for stored in pools:
                    await self._reconcile(stored)
                for quota in self._orphans():
                    await self._give_up_nodes(quota)
            await asyncio.sleep(max(_TICK_SECONDS, taken * _REST_AFTER_SURVEY))

    def concerns(self, state: LiveState) -> Iterator[Concern]:
        yield from (concern for concern, _ in self._failures.values())
        for stored, cause in state.profiles.passed_over:
            yield _concern(stored, "CreateQuotaFailed", f"it has no effect, since {cause} already")
        for quota in self._orphans():
            if root := state.quotas.stored(quota.name):
                message = (
                    f"its profile {quota.labels[keys.PROFILE]} is gone, so the pool has no nodes "
                    f"any more: delete quota {quota.name}, or create the profile again"
                )
                yield Concern(
                    root.identity.uid, ELASTIC_QUOTAS, root.identity, "PoolOrphaned", message
                )
        for overlap in self._overlaps:
            for profile in (overlap.first, overlap.second):
                if found := state.profiles.by_tree.get(profile.tree):
                    key = (profile.key, overlap.first.key, overlap.second.key)
                    yield _concern(found, "PoolsOverlap", str(overlap))._replace(key=key)

    def _orphans(self) -> list[Quota]:
        """The roots that a profile made, and that have outlived it."""
        profiles = self._state.profiles
        return [
            quota
            for quota in map(self._state.quotas.get, sorted(self._pool_roots))
            if quota
            and not profiles.makes(quota.name)
            and f"{quota.spec.namespace}/{quota.labels[keys.PROFILE]}" not in profiles.malformed
        ]

    async def _give_up_nodes(self, quota: Quota) -> None:
        """Its teams may go on, but no longer keep the nodes from the default tree."""
        if quota.annotations.get(keys.POOL) == str(ORPHANED):
            return
        patch = {"metadata": {"annotations": {keys.POOL: str(ORPHANED)}}}
        try:
            await self._client.patch(ELASTIC_QUOTAS, quota.name, quota.spec.namespace, patch)
        except KubeError as error:
            log.warning("cannot free the nodes of pool %s: %s", quota.name, error)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _survey(self, profiles: list[Profile]) -> None:
        nodes = self._state.engine.nodes if profiles else []
        if (profiles, nodes) == self._surveyed:
            return
        self._surveyed, self._roots, pacer = (profiles, nodes), {}, Pacer()
        for profile in profiles:
            self._roots[profile.key] = root_quota(profile, nodes, self._state.policy.capacity)
            await pacer.breathe()
        self._overlaps = await asyncio.to_thread(lambda: list(overlaps(profiles, nodes)))
        self._failures = {key: f for key, f in self._failures.items() if key in self._roots}

    async def _reconcile(self, stored: StoredProfile) -> None:
        profile = stored.profile
        if profile.key in self._failures and time.monotonic() < self._failures[profile.key][1]:
            return
        quota = self._state.quotas.get(profile.quota_name)
        try:
            if not stored.shows_tree:
                await self._write_tree_id(stored)
            await self._write_root(profile, quota)
            self._failures.pop(profile.key, None)
        except NotLeading:
            return
        except KubeError as error:
            exists = quota and quota.spec.namespace == profile.namespace
            reason = "UpdateQuotaFailed" if exists else "CreateQuotaFailed"
            concern = _concern(stored, reason, f"cannot write quota {profile.quota_name}: {error}")
            self._failures[profile.key] = concern, time.monotonic() + _RETRY_SECONDS

    async def _write_tree_id(self, stored: StoredProfile) -> None:
        profile, version = stored.profile, stored.identity.resource_version
        metadata = {"resourceVersion": version, "labels": {keys.TREE_ID: profile.tree}}
        where = (QUOTA_PROFILES, profile.name, profile.namespace)
        await unless_conflict(self._client.patch(*where, {"metadata": metadata}))

    async def _write_root(self, profile: Profile, quota: Quota | None) -> None:
        wanted = self._roots[profile.key]
        if quota is None or quota.spec.namespace != profile.namespace:
            await unless_conflict(self._client.create(ELASTIC_QUOTAS, wanted))
        elif patch := quota_patch(quota, wanted):
            where = (ELASTIC_QUOTAS, quota.name, profile.namespace)
            try:
                await self._client.patch(*where, patch)
            except ApiError:
                # New resource keys may be refused. The pool's capacity must follow its nodes still.
                totals = patch["metadata"]["annotations"]
                if totals and quota.spec.tree == profile.tree:
                    with suppress(ApiError):
                        await self._client.patch(*where, {"metadata": {"annotations": totals}})
                raise


def _concern(stored: StoredProfile, reason: str, message: str) -> Concern:
    return Concern((stored.identity.uid, message), QUOTA_PROFILES, stored.identity, reason, message)
