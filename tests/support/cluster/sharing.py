"""One `serve` for all the tests of a module, since starting it takes longer than most tests do."""

from contextlib import closing, suppress

import pytest

from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster.harness import Cluster
from tests.support.cluster.waiting import wait_for

_WORKLOADS = (kinds.DEPLOYMENTS, kinds.REPLICA_SETS, kinds.JOBS, kinds.DAEMON_SETS, kinds.PODS)
_OTHERS = (kinds.NODES, kinds.DISRUPTION_BUDGETS, kinds.RESOURCE_QUOTAS, kinds.QUOTA_PROFILES)
_DEVICES = (
    *(kinds.RESOURCE_CLAIMS, kinds.CLAIM_TEMPLATES),
    *(kinds.RESOURCE_SLICES, kinds.DEVICE_CLASSES),
)


def served_with(*flags, first=lambda _: None):
    """Two fixtures, to be named `served` and `cluster`. No test of the module may stop serve."""

    @pytest.fixture(scope="module")
    def served(shared_plane):
        with closing(_Reused(*shared_plane)) as cluster:
            first(cluster)
            yield cluster, cluster.serve(*flags)

    @pytest.fixture
    def cluster(served):
        yield served[0]
        served[0].empty()

    return served, cluster


class _Reused(Cluster):
    def empty(self):
        self._uncordon_nodes()
        self._cleaner.remove(*_WORKLOADS, *_OTHERS, kinds.POD_GROUPS, kinds.UPSTREAM_POD_GROUPS)
        wait_for(self._delete_quotas, [])
        self._cleaner.remove(kinds.FLAVORS, kinds.QUOTA_POLICIES, *_DEVICES, kinds.EVENTS)
        self.audit.forget()

    def _uncordon_nodes(self):
        """One that is deleted while cordoned counts as being replaced, in the next tests too."""
        for node in self.list(kinds.NODES):
            if node["spec"].get("unschedulable"):
                uncordoned = {"spec": {"unschedulable": False, "taints": None}}
                self.patch(kinds.NODES, node["metadata"]["name"], uncordoned)

    def _delete_quotas(self):
        """A parent is refused until its children are gone, and a leaf until its pods are."""
        stored = [each["metadata"] for each in self.list(kinds.ELASTIC_QUOTAS)]
        left = [each for each in stored if each["name"] not in RESERVED_QUOTAS]
        for each in left:
            with suppress(ApiError):
                self.delete(kinds.ELASTIC_QUOTAS, each["name"], each["namespace"])
        return [each["name"] for each in left]
