"""The admission policies, and the bindings that point them at what they guard."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from quotagate.api.own_objects import GUARDS_PROBE_NAME, OURS, PROBE_ANSWER, own_metadata
from quotagate.engine.model.objects import DEFAULT_QUOTA, SYSTEM_QUOTA
from quotagate.kube.client import Client
from quotagate.kube.objects import Json
from quotagate.kube.resources import (
    ADMISSION_POLICIES,
    ADMISSION_POLICY_BINDINGS,
    CRDS,
    ELASTIC_QUOTAS,
    FLAVORS,
    NAMESPACES,
    PODS,
    Resource,
)
from quotagate.service.informers.live_state import LiveState
from quotagate.service.install import deletions, guard_rules, selections
from quotagate.service.install.reconciler import Reconciler
from quotagate.service.install.selections import Selection, rule
from quotagate.service.tasks import persist

_BINDINGS = Resource("", "v1", "bindings", "Binding")
_CLOSABLE = (DEFAULT_QUOTA, SYSTEM_QUOTA)
_PROBE = "quotagate-probe"


class _Guard(NamedTuple):
    name: str
    rules: list[Json]
    spec: Callable[[], Json]
    # Their number and names never change.
    select: Callable[[], list[Selection]]
    # What all of them have in common. The API server tries this first, and once.
    labels: list[Json] | None = None


class Guards:
    def __init__(
        self, state: LiveState, home: str, reserved: Iterable[Json], *, fail_open: bool
    ) -> None:
        self._state = state
        self._home = home
        self._exempt = selections.exempt_namespaces(state.policy)
        self._fail_open = fail_open
        # A reserved quota that is absent is about to be created, and is guarded as it will be.
        self._as_created = {quota.name: quota for quota in map(state.reader.quota, reserved)}
        self._open_to = {name: self._as_created[name].spec.open_to for name in _CLOSABLE}
        self._needed = deletions.Dependencies()
        self._kept: set[tuple[Resource, str]] = set()

    def keep_with(self, reconciler: Reconciler) -> None:
        def keep(resource: Resource, name: str, build: Callable[[], Json]) -> None:
            self._kept.add((resource, name))
            reconciler.keep(resource, name, build, last=name == _PROBE)

        for guard in self._guards():
            keep(ADMISSION_POLICIES, guard.name, partial(_policy, guard))
            for index, selection in enumerate(guard.select()):
                name = _binding_name(guard, selection)
                keep(ADMISSION_POLICY_BINDINGS, name, partial(_binding, guard, index))
        self._state.quotas.listeners.append(partial(self._notice_quota, reconciler))

    async def remove_others(self, client: Client) -> None:
        """Those of another release, or all of them if none is kept."""

        async def remove() -> None:
            for resource in (ADMISSION_POLICY_BINDINGS, ADMISSION_POLICIES):
                async for stored in client.items(resource, labels=OURS):
                    if (resource, name := stored["metadata"]["name"]) not in self._kept:
                        await client.delete(resource, name)

        await persist("remove old admission policies", remove)

    def _notice_quota(self, reconciler: Reconciler, name: str) -> None:
        quota = self._state.quotas.get(name)
        if self._needed.notice(name, quota.spec if quota else None):
            reconciler.refresh()
        if name in _CLOSABLE:
            open_to = (quota or self._as_created[name]).spec.open_to
            if self._open_to[name] != open_to:
                self._open_to[name] = open_to
                reconciler.refresh()

    def _guards(self) -> Iterator[_Guard]:
        # A webhook that fails closed checks new pods already, and a second look costs each create.
        may_miss = self._fail_open or self._state.policy.cap_default_quota
        changes = rule(PODS, ["CREATE", "UPDATE"] if may_miss else ["UPDATE"])
        # Labels and annotations can be changed through the status too.
        rules = [changes, rule(PODS, ["UPDATE"], "/status")]
        yield _Guard("quotagate-pods", rules, guard_rules.GOVERNED_PODS.copy, self._governed)
        rules = [rule(PODS, ["CREATE"], "/binding"), rule(_BINDINGS, ["CREATE"])]
        yield _Guard("quotagate-bindings", rules, guard_rules.BINDINGS.copy, self._anywhere)
        rules = [rule(PODS, ["CREATE", "UPDATE"])]
        closed, reserved = guard_rules.CLOSED_QUOTAS.copy, [selections.label("In", [*_CLOSABLE])]
        yield _Guard("quotagate-closed", rules, closed, self._shut_out, reserved)
        yield from self._deletion_guards()
        # Written last, so that the others are in force once this one answers.
        rules = [rule(ELASTIC_QUOTAS, ["CREATE"]) | {"resourceNames": [GUARDS_PROBE_NAME]}]
        answer = {"validations": [{"expression": "false", "message": PROBE_ANSWER}]}
        at_home = Selection("", selections.namespaces("In", [self._home]), [])
        yield _Guard(_PROBE, rules, answer.copy, lambda: [at_home])

    def _deletion_guards(self) -> Iterator[_Guard]:
        def storing_quotas() -> list[Selection]:
            needed = {self._home, *self._needed.namespaces()}
            return [Selection("", selections.namespaces("In", needed), [])]

        def named_flavors() -> Json:
            return deletions.of_flavors(self._needed.flavors())

        # A namespace selector says nothing about an object that has no namespace.
        rules = [rule(CRDS, ["UPDATE", "DELETE"])]
        yield _Guard("quotagate-crds", rules, deletions.of_definitions, self._anywhere)
        yield _Guard(
            "quotagate-flavors", [rule(FLAVORS, ["DELETE"])], named_flavors, self._anywhere
        )
        rules = [rule(NAMESPACES, ["DELETE"])]
        yield _Guard("quotagate-namespaces", rules, deletions.of_namespaces, storing_quotas)

    def _governed(self) -> list[Selection]:
        everywhere = self._state.policy.cap_default_quota
        bound = None if everywhere else selections.bound_namespaces(self._state.engine)
        return selections.guarded_selections(self._exempt, bound)

    def _anywhere(self) -> list[Selection]:
        return [Selection("", selections.namespaces("NotIn", self._exempt), [])]

    def _shut_out(self) -> list[Selection]:
        def of(quota: str) -> Selection:
            allowed, where = self._open_to[quota], None
            if allowed is not None:
                where = selections.namespaces("NotIn", allowed | self._exempt)
            return Selection(quota, where, [selections.label("In", [quota])])

        return [of(quota) for quota in _CLOSABLE]


def _policy(guard: _Guard) -> Json:
    constraints: Json = {"resourceRules": guard.rules}
    if guard.labels:
        constraints["objectSelector"] = {"matchExpressions": guard.labels}
    if all(each["apiVersions"] == ["v1"] for each in guard.rules):
        # These kinds have one version. Otherwise every write in the cluster is searched for others.
        constraints["matchPolicy"] = "Exact"
    spec = {"failurePolicy": "Fail", "matchConstraints": constraints} | guard.spec()
    return {"metadata": own_metadata(guard.name), "spec": spec}


def _binding_name(guard: _Guard, selection: Selection) -> str:
    return f"{guard.name}.{selection.name}" if selection.name else guard.name


def _binding(guard: _Guard, index: int) -> Json:
    selection = guard.select()[index]
    spec = {
        "policyName": guard.name,
        "validationActions": ["Deny"],
        "matchResources": selection.selectors(),
    }
    return {"metadata": own_metadata(_binding_name(guard, selection)), "spec": spec}
