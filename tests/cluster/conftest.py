"""One real control plane for all tests, emptied after each."""

from contextlib import closing, contextmanager

import pytest

from quotagate.kube.client import connect
from quotagate.sandbox.plane import Options
from quotagate.sandbox.processes import SandboxError
from tests.support.cluster.api import Api
from tests.support.cluster.audit import Audit
from tests.support.cluster.harness import Cluster
from tests.support.cluster.plane import control_plane
from tests.support.cluster.proxy import Proxy
from tests.support.cluster.reset import Cleaner


@contextmanager
def running_plane(directory):
    audit = Audit(directory)
    with (
        control_plane(Options(apiserver_flags=audit.flags)) as plane,
        closing(Api(plane.credentials)) as api,
    ):
        yield plane, api, audit, Cleaner(plane, api)


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with running_plane(tmp_path_factory.mktemp("audit")) as parts:
        yield parts


class _ForkingCluster(Cluster):
    def serve(self, *flags, wait=True, **options):
        """Only the first replica is forked, and only if the test does not watch it start."""
        if self.replicas or not wait:
            return super().serve(*flags, wait=wait, **options)
        # A fork is up so soon that the last test's guards would answer for its own.
        self._cleaner.wait_for_old_policies_to_lapse()
        with self.plane.supervisor.forking():
            return super().serve(*flags, **options)


@pytest.fixture
def cluster(shared_plane):
    """An empty cluster: no nodes, no pods, no quotas and no quotagate."""
    with closing(_ForkingCluster(*shared_plane)) as cluster:
        yield cluster


@pytest.fixture
def proxy(cluster):
    """Faults between a client and the API server: `cluster.serve(kubeconfig=proxy.kubeconfig)`."""
    proxy = Proxy(cluster.plane)
    cluster.api.run(proxy.start())
    yield proxy
    cluster.api.run(proxy.close())


@pytest.fixture
async def client(proxy):
    """An asyncio client that goes through the proxy."""
    async with connect(proxy.kubeconfig) as client:
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    cluster = getattr(item, "funcargs", {}).get("cluster")
    if report.failed and call.when == "call" and cluster:
        for replica in cluster.replicas:
            tail = "\n".join(replica.logs().splitlines()[-60:])
            report.sections.append((f"log of {replica.process.name}", tail))
        try:
            cluster.plane.api.request("GET", "/livez")
            report.sections.append(("pods", cluster.describe()))
        except SandboxError as error:
            report.sections.append(("pods", str(error)))
    return report
