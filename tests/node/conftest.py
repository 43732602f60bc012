"""One real node for all tests, with the chart installed on its default values."""

from contextlib import closing

import pytest

from tests.node.harness import NodeCluster
from tests.node.namespaces import obstacle
from tests.node.node import real_node
from tests.support.cluster.api import Api
from tests.support.cluster.audit import Audit
from tests.support.cluster.reset import Cleaner


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    if reason := obstacle():
        pytest.skip(f"a real node {reason}")
    audit = Audit(tmp_path_factory.mktemp("audit"))
    with real_node(audit.flags) as (plane, node), closing(Api(plane.credentials)) as api:
        cluster = NodeCluster(plane, api, audit, Cleaner(plane, api), node)
        cluster.add_gpus()
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The quota `owner` is guaranteed the node's GPUs, and `borrower` may borrow them all."""
    shared_cluster.prepare()
    yield shared_cluster
    shared_cluster.empty()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and (cluster := getattr(item, "funcargs", {}).get("shared_cluster")):
        report.sections += cluster.evidence()
    return report
