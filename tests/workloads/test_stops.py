"""Stops that last and queue priorities, as files and dumps show them."""

import json
import random

import pytest

from quotagate.api import keys
from quotagate.api.objects import typed
from quotagate.engine.model.decisions import Cause
from quotagate.workloads import departure
from quotagate.workloads.annotations import read_wishes
from quotagate.workloads.keys import ARGO_ON_EXIT, NOTEBOOK_STOPPED
from tests.support.commands import plan, run
from tests.support.manifests.jobs import TEAM, job, owner, template
from tests.support.manifests.written import pod
from tests.support.states import state_with
from tests.workloads.test_departure import eviction, family

STOPPED = {keys.STOPPED: "Idle"}
ONE_POD = {"template": template()}


def stored(api_version, kind, name="x", annotations=None, under=None, spec=ONE_POD):
    made = owner(api_version, kind, name, spec, uid=name, annotations=annotations or {})
    made["metadata"]["ownerReferences"] = references(under)
    return made | {"status": {"observedGeneration": 1}}


def references(parent):
    named = {"name": parent["metadata"]["name"], "controller": True} if parent else None
    return [{"apiVersion": parent["apiVersion"], "kind": parent["kind"], **named}] if parent else []


def pod_of(parent, name="p", labels=None, **metadata):
    labels = {keys.TEMPLATE_HASH: "abc"} | (labels or {})
    return pod(name, metadata={"ownerReferences": references(parent), "labels": labels, **metadata})


def deployment(own, of_replica_set=None):
    top = stored("apps/v1", "Deployment", annotations=own)
    return [top, stored("apps/v1", "ReplicaSet", "x-abc", of_replica_set, top)]


def notebook(own, of_stateful_set=None):
    top = stored("kubeflow.org/v1beta1", "Notebook", annotations=own)
    return [top, stored("apps/v1", "StatefulSet", "x", of_stateful_set, top)]


def explained(name, manifests):
    return json.loads(run("explain", f"a/{name}", "-f-", "-ojson", given=manifests).stdout)


@pytest.mark.parametrize(
    ("owners", "target"),
    [
        (deployment(STOPPED), "deployments.apps/x"),
        (notebook(STOPPED), "notebooks.kubeflow.org/x"),
        ([stored("apps/v1", "ReplicaSet", annotations=STOPPED)], "replicasets.apps/x"),
        ([stored("apps/v1", "DaemonSet", annotations=STOPPED)], "daemonsets.apps/x"),
        ([stored("apps/v1", "StatefulSet", annotations=STOPPED)], "statefulsets.apps/x"),
        ([stored("argoproj.io/v1alpha1", "Workflow", "x", STOPPED)], "workflows.argoproj.io/x"),
    ],
)
def test_the_new_pod_of_a_stopped_owner_waits_and_is_no_demand(owners, target):
    given = [*TEAM, *owners, pod_of(owners[-1])]
    answer = explained("p", given)
    assert answer["reason"] == "Stopped"
    assert f"{keys.STOPPED} from {owners[0]['kind']}/x" in answer["message"]
    assert not answer["figures"]["request"].get("cpu")
    [change] = answer["changes"]
    assert change["commands"] == [f"kubectl -n a annotate {target} {keys.STOPPED}-"]
    assert plan(given)["start"] == []


@pytest.mark.parametrize("owners", [deployment({}, STOPPED), notebook({}, STOPPED)])
def test_a_copy_of_the_mark_on_an_owner_in_between_stops_nothing(owners):
    assert len(plan([*TEAM, *owners, pod_of(owners[-1])])["start"]) == 1


def test_a_mark_is_spent_once_its_original_is_gone_or_its_notebook_is_switched_off():
    def spent(owners):
        state = state_with(owners)
        of_rows = [each for store in state.owners for each in store.spent_stops.values()]
        return [each.title for each in (*of_rows, *state.plain_owners.spent_stops())]

    assert spent(deployment(STOPPED, STOPPED)) == spent(notebook(STOPPED)) == []
    assert spent(deployment({}, STOPPED)) == ["ReplicaSet/x-abc"]
    assert spent(notebook(STOPPED | {NOTEBOOK_STOPPED: "now"})) == ["Notebook/x"]


def test_a_stopped_workflow_still_runs_its_exit_handler():
    flow = stored("argoproj.io/v1alpha1", "Workflow", annotations=STOPPED)
    given = [*TEAM, flow, pod_of(flow, "retry"), pod_of(flow, "exit", {ARGO_ON_EXIT: "true"})]
    pods = state_with(given).pods.by_uid
    assert (pods["a/retry"].is_stopped, pods["a/exit"].is_stopped) == (True, False)


@pytest.mark.parametrize(("cause", "waits"), [("Idle", True), ("Reclaimed", False)])
def test_a_pod_that_a_controller_makes_in_spite_of_a_suspension_waits(cause, waits):
    spec = ONE_POD | {"suspend": True}
    parent = stored("batch/v1", "Job", annotations={keys.SUSPENDED: cause}, spec=spec)
    assert state_with([parent, pod_of(parent)]).pods.by_uid["a/p"].is_stopped is waits


@pytest.mark.parametrize("cause", Cause)
def test_only_a_stop_marks_an_owner(cause):
    member = family(owner("apps/v1", "StatefulSet", "x", ONE_POD, namespace="default"))["p0"]
    is_marked = departure.needs_stop_mark(eviction(member.pod, cause), member.owners)
    assert is_marked is (cause.value in ("Idle", "RunTimeLimit"))
    leaving = member.pod._replace(grace_ends=1)
    assert not departure.needs_stop_mark(eviction(leaving, cause), member.owners)


def priority(value):
    return {keys.QUEUE_PRIORITY: str(value)}


def test_queue_shows_the_priority_of_the_highest_owner_that_has_one():
    owners, batch = deployment(priority(3), priority(9)), job("batch", 1, annotations=priority(2))
    batch["spec"]["template"]["metadata"] = {"annotations": priority(7)}
    given = [*TEAM, pod("full", requests=4, node="n"), pod("plain"), batch, *owners]
    given += [pod_of(owners[-1], annotations=priority(8)), pod_of(None, annotations=priority(-1))]
    given[-1]["metadata"]["name"] = "last"
    queue = json.loads(run("queue", "-f-", "-ojson", given=given).stdout)["queue"]
    shown = [(each["name"], each["queue_priority"]) for each in queue]
    assert shown == [("x", 3), ("batch", 2), ("plain", 0), ("last", -1)]
    assert "QUEUE PRIORITY" in run("queue", "-f-", given=given).stdout


@pytest.mark.parametrize(
    "given",
    [
        pod_of(None, annotations=priority("high")),
        job("j", 1, annotations=priority("high")),
        deployment(priority("high"))[0],
    ],
)
def test_a_bad_queue_priority_is_named(given):
    said = " ".join(run("plan", "-", given=[*TEAM, given]).stderr.split())
    assert f"{keys.QUEUE_PRIORITY} has no effect: 'high' is not a whole number" in said


def test_any_text_gives_a_queue_priority_or_a_warning():
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices("0123456789+-_. e٣\n", k=chance.randrange(13)))
        wishes = read_wishes({keys.QUEUE_PRIORITY: text})
        assert (wishes.queue_priority is None) == bool(wishes.warnings)
        assert wishes.warnings or (wishes.queue_priority == int(text) and abs(int(text)) < 2**31)


def test_explain_offers_the_front_of_the_queue_first_and_only_where_it_passes_somebody():
    running = [pod(f"r{n}", node="n") for n in range(4)]
    early = job("early", 20, annotations=priority(4), creationTimestamp="2026-01-01T00:00:00Z")
    given = [*TEAM, *running, early, job("late", 1, creationTimestamp="2026-01-02T00:00:00Z")]
    first, *others = explained("late-0", given)["changes"]
    command = f"kubectl -n a annotate jobs.batch/late {keys.QUEUE_PRIORITY}=5 --overwrite"
    assert first["commands"] == [command]
    assert first["summary"].endswith("has finished")
    assert others
    assert keys.QUEUE_PRIORITY not in str(explained("early-9", given)["changes"])

    for each in (early, given[-1]):
        each["spec"]["template"]["spec"]["priority"] = 10 * (each is early)
    assert keys.QUEUE_PRIORITY not in str(explained("late-0", given)["changes"])


@pytest.mark.parametrize("node", [None, "n"])
@pytest.mark.parametrize(("own", "limits"), [(None, [20, 60, None]), ("30s", [20, 30, 30])])
def test_a_deployment_s_run_time_limit_holds_for_its_pods_and_follows_edits(node, own, limits):
    owners = deployment({keys.MAX_RUN_TIME: "20s"}, {keys.MAX_RUN_TIME: "1s"})
    replica = pod_of(owners[1], annotations={keys.MAX_RUN_TIME: own} if own else {})
    replica["spec"] |= {"nodeName": node} if node else {}
    state = state_with([*TEAM, *owners, replica])
    store, found = state.plain_owners.stores[0], [next(iter(state.engine.pods())).max_run_time]
    for text in ("1m", "soon"):
        edited = deployment({keys.MAX_RUN_TIME: text})[0]
        problem = store.put("a/x", typed(edited, store.stored_as))
        found.append(next(iter(state.engine.pods())).max_run_time)
    assert found == limits
    assert keys.MAX_RUN_TIME in problem


@pytest.mark.parametrize(
    ("kind", "name", "limited"),
    [
        ("Deployment", "x", {"old", "new"}),
        ("ReplicaSet", "x-abc", {"old"}),
        ("ReplicaSet", "x", {"bare"}),
        ("DaemonSet", "x", {"daemon"}),
    ],
)
def test_a_new_run_time_limit_reaches_the_running_pods_of_that_owner_alone(kind, name, limited):
    pods = [
        pod_of(stored("apps/v1", "ReplicaSet", "x-abc"), "old"),
        pod_of(stored("apps/v1", "ReplicaSet", "x-def"), "new", {keys.TEMPLATE_HASH: "def"}),
        pod_of(stored("apps/v1", "ReplicaSet", "x"), "bare"),
        pod_of(stored("apps/v1", "DaemonSet", "x"), "daemon"),
    ]
    for each in pods:
        each["spec"]["nodeName"] = "n"
    state = state_with([*TEAM, *pods])
    [store] = (each for each in state.plain_owners.stores if each.resource.kind == kind)
    edited = stored("apps/v1", kind, name, {keys.MAX_RUN_TIME: "1m"})
    store.put(f"a/{name}", typed(edited, store.stored_as))
    assert {each.name for each in state.engine.pods() if each.max_run_time} == limited
    store.drop(f"a/{name}")
    assert not any(each.max_run_time for each in state.engine.pods())
