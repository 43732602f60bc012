"""Stores the ElasticQuotas and QuotaPolicies that each QuotaTree stands for, and its status.

No decision waits for these writes: every replica enforces the tree itself.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from quotagate.api.trees.last_good import pack
from quotagate.api.trees.made import patch_toward
from quotagate.engine.model.wording import instant
from quotagate.kube.errors import KubeError, NotLeading, tolerating
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, QUOTA_POLICIES, QUOTA_TREES
from quotagate.service import clock
from quotagate.service.controllers.term import Term
from quotagate.service.tasks import Pacer, Signal
from quotagate.state.trees import StoredTree

log = logging.getLogger(__name__)

_AT_ONCE = 8
_PAUSE_SECONDS, _RETRY_SECONDS = 0.2, 2
_MOST_PROBLEMS = 20
# The quota that it is about, and the request.
_Write = tuple[str, Callable[[], Awaitable[object]]]


async def keep_trees(term: Term) -> None:
    await _TreeWriter(term).run()


class _TreeWriter:
    def __init__(self, term: Term) -> None:
        self._client, self._state, self._trees = term.client, term.state, term.state.trees
        self._wanted = Signal()
        self._quotas_due: set[str] = set()
        # The manifests that the stored quotas were last compared with.
        self._compared: dict[str, Json] = {}
        self._in_force: set[str] = set()
        self._failure = ""

    async def run(self) -> None:
        state = self._state
        with (
            self._trees.listeners.including(self._wanted.notify),
            state.quotas.object_listeners.including(self._quota_changed),
            state.policies.listeners.including(lambda _: self._wanted.notify()),
        ):
            while True:
                is_done = state.current and await self._attempt()
                await asyncio.sleep(_PAUSE_SECONDS)
                await self._wanted.wait(None if is_done else _RETRY_SECONDS)

    def _quota_changed(self, name: str) -> None:
        if self._trees.owner_of(name):
            self._quotas_due.add(name)
            self._wanted.notify()

    async def _attempt(self) -> bool:
        """True if nothing is left to write."""
        writes = [*await self._quota_writes(), *self._policy_writes()]
        try:
            # First, so that whoever comes after us knows what is in force.
            await self._write_statuses({self._trees.owner_of(name) for name, _ in writes})
            for start in range(0, len(writes), _AT_ONCE):
                batch = (write() for _, write in writes[start : start + _AT_ONCE])
                for failure in await asyncio.gather(*batch, return_exceptions=True):
                    if isinstance(failure, BaseException):
                        raise failure
        except NotLeading:
            return False
        except KubeError as error:
            if str(error) != self._failure:
                log.warning("cannot store what a QuotaTree stands for: %s", error)
            self._failure = str(error)
            return False
        self._failure = ""
        return not writes

    async def _quota_writes(self) -> list[_Write]:
        """Deletions come last."""
        wanted, quotas, pacer = self._trees.quota_manifests, self._state.quotas, Pacer()
        names, self._quotas_due = self._quotas_due, set()
        names.update(name for name in wanted if self._compared.get(name) is not wanted[name])
        names.update(self._compared.keys() - wanted.keys())
        if self._in_force != self._trees.in_force:
            names.update(filter(quotas.made_from, quotas.stored_names()))
        self._compared, self._in_force = dict(wanted), self._trees.in_force
        writes: list[_Write] = []
        for name in sorted(names, key=lambda name: (name not in wanted, name)):
            if self._quota_write(name):
                writes.append((name, partial(self._write_quota, name)))
                # Until the watch shows that it is done.
                self._quotas_due.add(name)
            await pacer.breathe()
        return writes

    async def _write_quota(self, name: str) -> None:
        """As the tree is by now."""
        if write := self._quota_write(name):
            with tolerating(404, 409):
                await write()

    def _quota_write(self, name: str) -> Callable[[], Awaitable[object]] | None:
        client, quotas = self._client, self._state.quotas
        wanted, stored = self._trees.quota_manifests.get(name), quotas.stored(name)
        if stored is None:
            return partial(client.create, ELASTIC_QUOTAS, wanted) if wanted else None
        where = (ELASTIC_QUOTAS, name, stored.identity.namespace)
        if wanted:
            patch = patch_toward(stored.quota, wanted)
            return partial(client.patch, *where, patch) if patch else None
        is_dropped = quotas.made_from(name) in self._trees.in_force
        return partial(client.delete, *where) if is_dropped else None

    def _policy_writes(self) -> Iterable[_Write]:
        policies, trees, keys = self._state.policies, self._trees, set()
        for name, wanted in trees.policy_manifests.items():
            keys.add(key := f"{wanted['metadata']['namespace']}/{name}")
            stored, tree = policies.stored.get(key), trees.owner_of(name)
            policy = stored and stored.policy
            is_same = policy and policy._replace(tree=tree) == policies.in_force(key)
            if not (is_same and policies.made_from.get(key) == tree):
                yield name, partial(self._write_policy, wanted)
        in_force = trees.in_force
        for key, tree in policies.made_from.items():
            if tree in in_force and key not in keys:
                namespace, _, name = key.partition("/")
                yield name, partial(self._client.delete, QUOTA_POLICIES, name, namespace)

    async def _write_policy(self, wanted: Json) -> None:
        metadata = wanted["metadata"]
        stored = await self._client.find(QUOTA_POLICIES, metadata["name"], metadata["namespace"])
        with tolerating(404, 409):
            if stored is None:
                await self._client.create(QUOTA_POLICIES, wanted)
            else:
                stored["metadata"].setdefault("labels", {}).update(metadata["labels"])
                await self._client.replace(QUOTA_POLICIES, stored | {"spec": wanted["spec"]})

    async def _write_statuses(self, unfinished: set[str | None]) -> None:
        for name, tree in list(self._trees.by_name.items()):
            status = self._status_of(tree, is_stored=name not in unfinished)
            if any(tree.status.get(key) != value for key, value in status.items()):
                if tree.problems and tree.status.get("problems") != status["problems"]:
                    log.warning("QuotaTree %s is not in force: %s", name, tree.problems[0])
                body = {"metadata": {"uid": tree.identity.uid}, "status": status}
                with tolerating(404):
                    await self._client.patch(QUOTA_TREES, name, "", body, subresource="status")

    def _status_of(self, tree: StoredTree, *, is_stored: bool) -> Json:
        problems = [str(each) for each in tree.problems[:_MOST_PROBLEMS]]
        in_force = "its last good version is" if tree.good else "nothing of it is"
        ready = f"{problems[0]}; {in_force} in force" if problems else ""
        writing = self._failure or "its ElasticQuotas and QuotaPolicies are being written"
        return {
            "observedGeneration": tree.generation,
            "conditions": [
                _condition(tree, "Ready", ("InForce", "Invalid"), ready),
                _condition(tree, "Stored", ("Stored", "Writing"), "" if is_stored else writing),
            ],
            "problems": problems or None,
            "quotas": len(tree.quotas),
            "lastGood": tree.good and pack(tree.good),
        }


def _condition(tree: StoredTree, kind: str, reasons: tuple[str, str], fault: str) -> Json:
    status = str(not fault)
    old = (each for each in tree.status.get("conditions") or () if each["type"] == kind)
    since = next((each.get("lastTransitionTime") for each in old if each["status"] == status), None)
    return {
        "type": kind,
        "status": status,
        "reason": reasons[bool(fault)],
        "message": fault,
        "lastTransitionTime": since or instant(clock.now()),
    }
