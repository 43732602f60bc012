"""Fills in a quota's defaults, and refuses one that breaks a rule."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from quotagate.api import keys
from quotagate.api.flavors.checks import flavor_names
from quotagate.api.own_objects import PROBE_ANSWER, PROBE_LABEL, PROBE_NAME
from quotagate.api.quotas.defaults import with_defaults
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import Problem, Quota, quota_warnings
from quotagate.api.quotas.rules import lasting
from quotagate.kube.errors import KubeError
from quotagate.kube.objects import Json
from quotagate.service.informers.live_state import LiveState
from quotagate.service.informers.pending_writes import PATIENCE_SECONDS, replaced
from quotagate.service.tasks import wait_until
from quotagate.service.webhook.forward import Forwarder
from quotagate.service.webhook.hand_edits import quota_verdict
from quotagate.service.webhook.missing_limits import missing_limits_of
from quotagate.service.webhook.review import PASSED, Call, Request, Review, Verdict, pointer, refuse

_decode = msgspec.json.Decoder(Review[Json]).decode

_ROOT_SECONDS = 4
_FLAVOR_SECONDS = 0.5
_FORWARD_SECONDS = PATIENCE_SECONDS + 2
# It deletes in no useful order, and a refusal would leave the namespace Terminating for ever.
_NAMESPACE_CONTROLLERS = (
    "system:serviceaccount:kube-system:namespace-controller",
    "system:kube-controller-manager",
)

_IN_ANY_ORDER = (
    "If another change in the same apply fixes this, apply again, "
    "or run quotagate with --quota-rules warn to accept changes in any order"
)

_Check = Callable[[QuotaIndex], list[Problem]]


class QuotaReviewer:
    """The leader answers where it can be reached, since one replica must see all pending writes."""

    def __init__(self, state: LiveState, forwarder: Forwarder) -> None:
        self._state = state
        self._rules = state.rules
        self._forwarder = forwarder

    async def fill_defaults(self, call: Call) -> tuple[str, Verdict]:
        request = _decode(call.body).request
        if _is_probe(request) and call.genuine:
            labels = {
                "op": "add",
                "path": pointer("metadata", "labels"),
                "value": {PROBE_LABEL: ""},
            }
            return request.uid, Verdict("probe", [labels])
        verdict = await self._forwarder.ask_leader(call, _FORWARD_SECONDS)
        return request.uid, verdict or await self._defaults(request)

    async def check(self, call: Call) -> tuple[str, Verdict]:
        request = _decode(call.body).request
        if _is_probe(request):
            labels = (request.object or {})["metadata"].get("labels", {})
            marked = call.genuine and PROBE_LABEL in labels
            return request.uid, Verdict("probe", refusal=PROBE_ANSWER if marked else None)
        verdict = await self._forwarder.ask_leader(call, _FORWARD_SECONDS)
        return request.uid, verdict or await self._judge(request, call.genuine)

    async def _defaults(self, request: Request[Json]) -> Verdict:
        state, manifest = self._state, request.object or {}
        if manifest["metadata"].get("name") in state.trees.made:
            return PASSED
        old = state.reader.quota(request.old_object) if request.old_object else None
        parent = manifest["metadata"].get("labels", {}).get(keys.PARENT)
        if state.profiles.makes(parent):
            # A file may hold a profile and the teams under the root that we are about to make.
            await wait_until(lambda: state.quotas.get(parent), _ROOT_SECONDS)
        filled = with_defaults(
            manifest, lambda n: state.quotas.get(n) or state.pending.quota(n), old
        )
        patch = [
            {"op": "add", "path": pointer("metadata", field), "value": value}
            for field, value in filled["metadata"].items()
            if value != manifest["metadata"].get(field)
        ]
        return Verdict("passed", patch)

    async def _judge(self, request: Request[Json], genuine: bool) -> Verdict:
        state, manifest = self._state, request.object
        metadata = (manifest or request.old_object or {})["metadata"]
        namespace, name = request.namespace, metadata["name"]
        if verdict := quota_verdict(state, request, name):
            return verdict
        if request.old_object:
            if genuine:
                await self._catch_up(namespace, name, request.old_object)
            counted = state.quotas.get(name)
            # A quota that we do not count, such as the second of a name, may change and go freely.
            if not counted or counted.spec.namespace != namespace:
                return PASSED
        if request.user_info.username in _NAMESPACE_CONTROLLERS:
            return PASSED
        quota = state.reader.quota(manifest) if manifest else None
        problems = await self._settled(partial(self._problems, request.operation, name, quota))
        old = state.quotas.get(name) if request.old_object else None
        own = lasting(problems, quota, old)
        if own:
            return refuse("; ".join(map(str, own if self._rules.warns else problems)))
        if problems and not self._rules.warns:
            return refuse(f"{'; '.join(map(str, problems))}. {_IN_ANY_ORDER}")
        second = quota and any(each.rule == "name-taken" for each in problems)
        if genuine and not request.dry_run and not second:
            state.pending.add(namespace, name, quota)
        if quota and (manifest or {}).get("spec") != (request.old_object or {}).get("spec"):
            problems += await self._flavor_problems(quota)
        if quota:
            problems += missing_limits_of(quota, old, state)
        warnings = (*map(str, problems), *(quota_warnings(manifest) if manifest else ()))
        return Verdict("passed", warnings=warnings)

    async def _flavor_problems(self, quota: Quota) -> list[Problem]:
        flavors, named = self._state.flavors, set(flavor_names(quota.spec))
        # One file may hold a Flavor and the quotas that name it.
        await wait_until(lambda: named <= flavors.by_name.keys(), _FLAVOR_SECONDS)
        return flavors.problems_of(quota.spec, self._state.quotas.index)

    async def _catch_up(self, namespace: str, name: str, old: Json) -> None:
        if self._state.quota_informer.version(namespace, name) < int(
            old["metadata"]["resourceVersion"]
        ):
            with suppress(KubeError):
                await self._state.quota_informer.fetch(namespace, name)

    async def _settled(self, check: _Check) -> list[Problem]:
        """Where the answer depends on writes in flight, wait to see whether they land."""
        pending = self._state.pending
        deadline = time.monotonic() + PATIENCE_SECONDS + 1
        while True:
            problems = check(self._state.quotas.index)
            if not pending:
                return problems
            with pending.overlaid() as index:
                if_all_land = check(index)
            left = deadline - time.monotonic()
            if self._rules.warns or bool(problems) == bool(if_all_land) or left <= 0:
                return if_all_land
            await pending.next_settled(left)

    def _problems(
        self, operation: str, name: str, quota: Quota | None, index: QuotaIndex
    ) -> list[Problem]:
        census = self._state.census()
        if quota is None:
            return self._rules.delete(name, index, census)
        if operation == "UPDATE":
            return self._rules.update(quota, index, census)
        taken = index.get(name)
        # Clients expect the API server's own AlreadyExists for the very same object.
        same = taken is not None and taken.spec.namespace == quota.spec.namespace
        with replaced(index, {name: None} if same else {}):
            return self._rules.create(quota, index)


def _is_probe(request: Request[Json]) -> bool:
    return request.dry_run and request.name == PROBE_NAME and request.operation == "CREATE"
