"""A user with Kubernetes' own `edit` role in one namespace, and no other right."""

from contextlib import closing, contextmanager
from dataclasses import replace

from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from quotagate.kube.errors import ApiError
from tests.support.cluster import objects
from tests.support.cluster.api import Api
from tests.support.cluster.reset import ROLE_BINDINGS, ROLES
from tests.support.cluster.waiting import wait_for

TEAM = "team"
_RBAC = "rbac.authorization.k8s.io"


def token_of(cluster, account, namespace):
    path = kinds.SERVICE_ACCOUNTS.path(account, namespace, "token")
    return cluster.plane.api.post(path, {"spec": {}})["status"]["token"]


def role_binding(name, kind, role, account, namespace):
    return {
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }


class Tenant:
    def __init__(self, api, namespace):
        self._api = api
        self.namespace = namespace

    def create(self, resource, body, **options):
        return self._api.run(self._api.client.create(resource, body, **options))

    def pod(self, name, quota=None, *, dry_run=False, owners=(), **options):
        body = objects.pod(name, quota, namespace=self.namespace, **options)
        body["metadata"]["ownerReferences"] = list(owners)
        return self.create(kinds.PODS, body, dry_run=dry_run)

    def patch(self, name, body, subresource="", kind=Patch.STRATEGIC):
        client = self._api.client
        return self._api.run(
            client.patch(kinds.PODS, name, self.namespace, body, kind, subresource=subresource)
        )

    def post(self, path, body):
        return self._api.run(self._api.client.request("POST", path, body))

    def delete(self, resource, name):
        return self._api.run(self._api.client.delete(resource, name, self.namespace))

    def may_list_pods(self):
        return refusal(lambda: self._api.run(self._api.collect(kinds.PODS, self.namespace))) is None


def refusal(attempt):
    """The API server's message, or None if it went through."""
    try:
        attempt()
    except ApiError as error:
        return error.message
    return None


@contextmanager
def tenant_of(cluster, namespace=TEAM, *, only_edit=False):
    """It also gets the subresources of pods, which `edit` lacks and many a custom role has."""
    metadata = {"name": "tenant", "namespace": namespace}
    cluster.create(kinds.SERVICE_ACCOUNTS, {"metadata": metadata})
    if not only_edit:
        more = ["pods/resize", "pods/status", "pods/binding", "bindings"]
        rules = [{"apiGroups": [""], "resources": more, "verbs": ["create", "patch"]}]
        cluster.create(ROLES, {"metadata": metadata, "rules": rules})
        cluster.create(ROLE_BINDINGS, role_binding("more", "Role", "tenant", "tenant", namespace))
    cluster.create(ROLE_BINDINGS, role_binding("edit", "ClusterRole", "edit", "tenant", namespace))
    bearer = f"Bearer {token_of(cluster, 'tenant', namespace)}"
    with closing(Api(replace(cluster.plane.credentials, authorization=bearer))) as api:
        tenant = Tenant(api, namespace)
        wait_for(tenant.may_list_pods)
        yield tenant
