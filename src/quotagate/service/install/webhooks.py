"""The admission configuration. Selectors share the pods out, so each costs one call."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from quotagate.engine.binding import namespaces_of
from quotagate.engine.engine import Engine
from quotagate.engine.values import DEFAULT_QUOTA, RESERVED_QUOTAS, SYSTEM_QUOTA
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, PODS, Resource
from quotagate.manifests import keys
from quotagate.service.addresses import Endpoint
from quotagate.service.install.names import HOME, WEBHOOK_CONFIGURATION, own_metadata

PODS_PATH = "/pods"
QUOTA_DEFAULTS_PATH = "/quota-defaults"
QUOTA_RULES_PATH = "/quota-rules"

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_TIMEOUT_SECONDS = 10
# All that a hung replica can cost a pod outside every quota.
_SHORT_TIMEOUT_SECONDS = 1
_WRITTEN_BY_US = (
    keys.CHILD_REQUEST,
    keys.REQUEST,
    keys.RUNTIME,
    keys.NON_PREEMPTIBLE_REQUEST,
    keys.NON_PREEMPTIBLE_USED,
    keys.ALLOCATED,
    keys.GUARANTEED,
)


def bound_namespaces(engine: Engine) -> set[str]:
    """Those whose unlabelled pods belong to a quota."""
    claimed = {name for spec in engine.quotas.values() for name in namespaces_of(spec)}
    return {name for name in claimed if engine.bind(name, None).quota not in RESERVED_QUOTAS}


@dataclass(frozen=True)
class WebhookConfigurations:
    endpoint: Endpoint
    fail_open: bool
    bundle: Callable[[], bytes]
    bound: Callable[[], Iterable[str]]

    def mutating(self) -> Json:
        defaults = self._webhook("quota-defaults", QUOTA_DEFAULTS_PATH, "Ignore") | {
            "rules": [_rule(ELASTIC_QUOTAS, ["CREATE"])]
        }
        return self._configuration([*self._pod_webhooks(), defaults])

    def validating(self) -> Json:
        rules = self._webhook("quota-rules", QUOTA_RULES_PATH, "Ignore") | {
            "rules": [_rule(ELASTIC_QUOTAS, ["CREATE", "UPDATE", "DELETE"])],
            "matchConditions": [{"name": "more-than-status", "expression": _more_than_status()}],
        }
        return self._configuration([rules])

    def _pod_webhooks(self) -> list[Json]:
        # The namespace `default` is everybody's, even if quotagate was put there.
        exempt = {"kube-system", self.endpoint.namespace} - {"default"}
        bound = set(filter(_is_namespace_name, self.bound())) - exempt
        anywhere, in_bound = _namespaces("NotIn", exempt), _namespaces("In", bound)
        no_quota = ["", DEFAULT_QUOTA, SYSTEM_QUOTA]
        named = [_label("Exists"), _label("NotIn", no_quota)]
        unlabelled = [_label("DoesNotExist")]
        # During an outage a webhook's name is all that the user is told.
        held = [("pod-names-a-quota", anywhere, named)]
        if bound:
            held += [
                ("namespace-has-a-quota", in_bound, unlabelled),
                ("namespace-has-a-quota-and-label-is-empty", in_bound, [_label("In", [""])]),
            ]
        # These catch a pod whose namespace got its quota a moment ago, and koord-scheduler's pods.
        free = [
            ("pod-without-a-quota", _namespaces("NotIn", exempt | bound), unlabelled),
            ("pod-names-no-quota", anywhere, [_label("In", no_quota)]),
        ]
        policy = "Ignore" if self.fail_open else "Fail"
        short = {"timeoutSeconds": _SHORT_TIMEOUT_SECONDS}
        return [
            *(self._for_pods(policy, f"{h[0]}.so-quotagate-must-be-running", *h[1:]) for h in held),
            *(self._for_pods("Ignore", *each) | short for each in free),
        ]

    def _for_pods(self, policy: str, name: str, namespaces: list[Json], labels: list[Json]) -> Json:
        return self._webhook(name, PODS_PATH, policy) | {
            "rules": [_rule(PODS, ["CREATE"]), _rule(PODS, ["UPDATE"], "/resize")],
            "namespaceSelector": {"matchExpressions": namespaces},
            "objectSelector": {"matchExpressions": labels},
            # If a later webhook changes the pod, we see it again.
            "reinvocationPolicy": "IfNeeded",
        }

    def _webhook(self, name: str, path: str, policy: str) -> Json:
        trust = {"caBundle": b64encode(self.bundle()).decode()}
        return {
            "name": f"{name}.quotagate.io",
            "clientConfig": self.endpoint.client_config(path) | trust,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": policy,
            "timeoutSeconds": _TIMEOUT_SECONDS,
            "namespaceSelector": {},
            "objectSelector": {},
        }

    def _configuration(self, webhooks: list[Json]) -> Json:
        metadata = own_metadata(WEBHOOK_CONFIGURATION)
        metadata["annotations"][HOME] = self.endpoint.namespace
        return {"metadata": metadata, "webhooks": webhooks}


def _rule(resource: Resource, operations: list[str], subresource: str = "") -> Json:
    return {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [resource.plural + subresource],
        "operations": operations,
    }


def _namespaces(operator: str, names: set[str]) -> list[Json]:
    return [{"key": _NAMESPACE_NAME, "operator": operator, "values": sorted(names)}]


def _label(operator: str, values: list[str] | None = None) -> Json:
    return {"key": keys.QUOTA_NAME, "operator": operator} | ({"values": values} if values else {})


def _is_namespace_name(name: str) -> bool:
    """One value that the API server refuses in a selector would block the whole configuration."""
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name) is not None


def _more_than_status() -> str:
    """CEL that spares our own status writes a review."""
    ours = msgspec.json.encode(_WRITTEN_BY_US).decode()
    new, old = (f"{each}.metadata.?annotations.orValue({{}})" for each in ("object", "oldObject"))
    return " || ".join(
        (
            "request.operation != 'UPDATE'",
            "object.?spec != oldObject.?spec",
            "object.metadata.?labels != oldObject.metadata.?labels",
            f"{new}.exists(k, !(k in {ours}) && !(k in {old} && {old}[k] == {new}[k]))",
            f"{old}.exists(k, !(k in {new}))",
        )
    )
