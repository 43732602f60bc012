"""Parts of the service, run inside the test against the real API server."""

import asyncio

import pytest

from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.decisions import Release
from quotagate.engine.model.policy import Policy
from quotagate.kube import resources as kinds
from quotagate.service.addresses import Endpoint
from quotagate.service.controllers.release.releases import Releases
from quotagate.service.controllers.tenants.figures import FigureCopies
from quotagate.service.controllers.tenants.tenancy import Tenancy
from quotagate.service.controllers.term import Term
from quotagate.service.informers.live_state import LiveState
from quotagate.service.install.webhooks import WebhookConfigurations
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import cancel, wait_until
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from tests.support.cluster.objects import GATE
from tests.support.cluster.waiting import wait_for


@pytest.fixture
def start(cluster):
    tasks = []

    async def create(coroutine):
        tasks.append(asyncio.create_task(coroutine))

    yield lambda coroutine: cluster.api.run(create(coroutine))
    for task in tasks:
        cluster.api.run(cancel(task))


@pytest.fixture
def state(cluster, start):
    state = LiveState(cluster.api.client, Policy(), build_reader(Values()), Rules(), Metrics())
    start(state.run(recount_interval=0.5))
    assert cluster.api.run(wait_until(lambda: state.current, 30))
    return state


def test_an_exception_from_the_engine_rebuilds_it_from_the_cluster(cluster, state, caplog):
    def fail(*_):
        raise RuntimeError("used is below zero")

    cluster.node("old")
    first = state.engine
    wait_for(lambda: first.nodes)
    first.set_pod = fail
    uid = cluster.pod("trigger")["metadata"]["uid"]
    # On its own loop: from another thread, a rebuild can be seen half done.
    assert cluster.api.run(wait_until(lambda: state.engine is not first and state.current, 30))
    assert state.engine.pod(uid).name == "trigger"
    assert [node.name for node in state.engine.nodes] == ["old"]
    assert "used is below zero" in caplog.text


def test_a_recount_that_differs_rebuilds_the_engine(state, caplog):
    first = state.engine
    first.recount_in_steps = lambda: iter([None, "used cpu of quota a is 2, not 1"])
    wait_for(lambda: state.engine is not first and state.current)
    assert "used cpu of quota a is 2, not 1" in caplog.text


def test_the_job_that_informs_tenants_leaves_no_listener_for_its_restart(cluster, state):
    term = Term(cluster.api.client, state, Metrics(), condition_rate=1, jobs=())
    before = list(state.quotas.listeners)

    async def run_and_end():
        copies = FigureCopies(term, Tenancy())
        task = asyncio.create_task(copies.run())
        await copies.has_looked.wait()
        await cancel(task)

    cluster.api.run(run_and_end())
    assert (term.change_listeners, state.quotas.listeners) == ([], before)


@pytest.mark.parametrize("own_terms", [0, 2])
def test_a_release_keeps_the_pod_off_the_nodes_that_it_must_avoid(cluster, start, state, own_terms):
    cluster.nodes(2, cpu=64)
    allowed = cluster.node(cpu=1)
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    required = {"nodeSelectorTerms": [term] * own_terms}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    spec = {"schedulingGates": [{"name": GATE}], "affinity": affinity if own_terms else None}
    uid = cluster.pod("steered", spec=spec)["metadata"]["uid"]
    pod = wait_for(lambda: state.engine.pod(uid))

    releases = Releases(cluster.api.client, state, Metrics())
    releases.submit(Release(pod, "a", avoid=("node-1", "node-2")))
    start(releases.run())
    wait_for(lambda: cluster.node_of("steered"), allowed)


def test_the_configuration_for_a_service_is_valid_whatever_namespaces_quotas_list(cluster):
    listed = ["team", "Not A Namespace!", "", "x" * 64, "kube-system"]
    wanted = WebhookConfigurations(
        Endpoint("", "quotagate", "home"),
        False,
        {"home", "kube-system"},
        lambda: b"",
        lambda: listed,
        lambda: "0f",
    )
    cluster.create(kinds.VALIDATING_WEBHOOKS, wanted.validating(), dry_run=True)
    stored = cluster.create(kinds.MUTATING_WEBHOOKS, wanted.mutating(), dry_run=True)
    closed = [each for each in stored["webhooks"] if each["failurePolicy"] == "Fail"]
    selected = [each["namespaceSelector"]["matchExpressions"][0] for each in closed]
    assert {(each["operator"], *each["values"]) for each in selected} == {
        ("NotIn", "home", "kube-system"),
        ("NotIn", "home", "kube-system", "team"),
        ("In", "team"),
    }
