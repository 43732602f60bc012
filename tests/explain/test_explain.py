import json

import pytest

from quotagate.api import keys
from tests.support.commands import run
from tests.support.manifests.written import node, pod, quota


def running(namespace, count, on="n"):
    return [pod(f"{namespace}{n}", namespace, node=on) for n in range(count)]


def explain(manifests, *words):
    result = run("explain", *words, "-f", "-", "-o", "json", given=manifests)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def changes(manifests, *flags):
    return [each["summary"] for each in explain(manifests, "a/p", *flags)["changes"]]


ORG = [
    node("n", 20),
    quota("org", 4, 4, is_parent="true"),
    *(quota(name, 2, 4, parent="org") for name in "ab"),
    *running("a", 2),
    *running("b", 2),
    pod("p", "a"),
]


def test_it_names_the_limit_its_level_the_arithmetic_and_the_holders():
    answer = explain(ORG, "p", "-n", "a")
    assert (answer["reason"], answer["path"], answer["place"]) == ("OverShare", ["org", "a"], 1)
    limits = [(each["kind"], each["quota"], each["level"]) for each in answer["limits"]]
    assert limits == [("runtime", "a", 2), ("max", "org", 1)]
    steps = [
        (each["quota"], each["total"], each["want"], each["runtime"]) for each in answer["share"]
    ]
    assert steps == [("org", 20000, 4000, 4000), ("a", 4000, 3000, 2000)]
    assert [(each["name"], each["used"]) for each in answer["holders"]] == [
        ("a", 2000),
        ("b", 2000),
    ]
    assert answer["changes"][0]["summary"] == "raise quota org's max of cpu from 4 to 5"


def test_a_change_covers_the_pods_that_would_take_the_room_first():
    ahead = [pod(f"first{n}", "a", priority=1, preemptionPolicy="Never") for n in range(3)]
    given = [
        node("n", 20),
        quota("a", 2, 2),
        *running("a", 2),
        *ahead,
        pod("p"),
        pod("q", priority=-1),
    ]
    assert changes(given)[0] == "raise quota a's max of cpu from 2 to 6"


def test_a_higher_min_comes_with_its_parents_and_says_who_goes():
    tree = [
        quota("org", 1, 9, is_parent="true"),
        quota("a", 1, 9, parent="org"),
        quota("b", 0, 900),
    ]
    given = [node("n", 4), *tree, *running("a", 1), *running("b", 3), pod("p")]
    change = explain(given, "a/p")["changes"][0]
    assert change["summary"] == (
        "raise quota org's min of cpu from 1 to 2; raise quota a's min of cpu from 1 to 2"
    )
    assert len(change["evicts"]) == 1


def test_no_change_promises_more_than_the_capacity():
    given = [
        node("n", 4),
        quota("a", 1),
        quota("b", 3),
        *running("a", 1),
        *running("b", 3),
        pod("p"),
    ]
    assert changes(given) == [
        "lower quota b's min of cpu from 3 to 2; raise quota a's min of cpu from 1 to 2",
        "let a/a0 finish, or delete it",
        "add 1 node like n",
    ]


@pytest.mark.parametrize("kind", [None, "Job", "ReplicaSet"])
def test_only_a_bare_pod_is_offered_for_deletion(kind):
    owners = [{"apiVersion": "v1", "kind": kind, "name": "o", "uid": "o", "controller": True}]
    neighbour = pod("old", node="n", metadata={"ownerReferences": owners if kind else []})
    answer = explain([node("n", 4), quota("a", 1, 1), neighbour, pod("p")], "a/p")
    [change] = [each for each in answer["changes"] if each["summary"].startswith("let a/old")]
    assert change["commands"] == ([] if kind else ["kubectl -n a delete pod old"])
    assert ("delete" in change["summary"]) == (kind is None)


def test_a_change_that_the_rules_refuse_is_not_offered():
    pinned = pod("p", metadata={"labels": {keys.PREEMPTIBLE: "false"}})
    given = [node("n", 9), quota("a", 0, 9), pinned]
    assert "raise quota a's min of cpu from 0 to 1" in changes(given)
    # Its stored fault makes the webhook refuse any edit of its bounds.
    given[1] = quota("a", 0, 9, parent="missing")
    assert not [each for each in changes(given) if "raise" in each]


def naming(name):
    return pod("p", metadata={"labels": {keys.QUOTA_NAME: name}})


def gang_member(name):
    return pod(name, metadata={"annotations": {keys.GANG_NAME: "g", keys.GANG_MIN: "3"}})


@pytest.mark.parametrize(
    ("given", "first"),
    [
        ([node("n", 2, unschedulable=True), quota("a", 2), pod("p")], "bring n back"),
        (
            [node("n", 2), quota("team", notes={"namespaces": '["a"]'}), naming("taem")],
            "move it to quota team",
        ),
        ([node("n", 2), quota("team"), naming("team")], "open quota team to namespace a"),
        ([node("n", 9), quota("a", 9), gang_member("p")], "create 2 more pods of gang g"),
        (
            [node("n", 9), quota("a", 1, 1), *map(gang_member, "pqr")],
            "raise quota a's max of cpu from 1 to 3",
        ),
    ],
)
def test_the_change_fits_the_cause(given, first):
    assert changes(given)[0].startswith(first)


def test_what_a_tenant_may_do_comes_before_what_only_an_admin_may():
    assert changes([node("n", 2), quota("a", 9), pod("p", "a", 3)]) == [
        "create it again with 2 cpu instead of 3",
        "add 1 node like n, but with at least cpu=3 allocatable",
    ]


def test_a_declared_capacity_is_raised_and_not_the_nodes():
    given = [quota("a", 2), pod("p", "a", 3)]
    assert changes(given, "--capacity", "cpu=2")[1:] == ["raise --capacity to cpu=3"]


def test_a_pod_that_will_reclaim_needs_no_change():
    answer = explain(
        [node("n", 2), quota("a", 1), quota("b", 1), *running("b", 2), pod("p")], "a/p"
    )
    assert (answer["reason"], answer["changes"]) == ("NoRoom", [])
    assert len(answer["reclaim"]["victims"]) == 1
    assert answer["holders"][0] | {"name": "b", "borrows": 1000} == answer["holders"][0]


@pytest.mark.parametrize(
    "words", [["quota", "org"], ["eq/org"], ["pod/a/p"], ["po", "p", "-n", "a"]]
)
def test_subjects_are_spelt_as_in_kubectl(words):
    assert explain(ORG, *words)["pod"] == "a/p"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["p"], "try -n a"),
        (["quota/orgs"], "did you mean org?"),
        (["jbo", "x"], "did you mean job?"),
        (["a/b/c"], "is not POD, KIND/NAME or KIND NAME"),
    ],
)
def test_a_subject_that_is_not_there_gets_a_hint(words, message):
    result = run("explain", *words, "-f", "-", given=ORG)
    assert result.exit_code == 2
    assert message in result.stderr


def test_only_commands_are_wider_than_a_narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    lines = run("explain", "a/p", "-f", "-", given=ORG).stdout.splitlines()
    assert {line.split()[0] for line in lines if len(line) > 40} == {"kubectl"}


@pytest.mark.parametrize("words", ["widget/cpu", "widget cpu", "widget.example.com/cpu"])
def test_an_unknown_kind_is_said_to_be_one(words):
    result = run("explain", *words.split(), "-n", "a", "-f", "-", given=ORG)
    assert result.exit_code == 2
    assert "does not know the kind 'widget" in result.stderr


def test_a_namespace_that_has_pods_is_not_taken_for_a_kind():
    result = run("explain", "a/absent", "-f", "-", given=ORG)
    assert "Error: namespace a has no pod named 'absent'" in result.stderr


def disruption_budget(name, namespace="b", **spec):
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    metadata = {"name": name, "namespace": namespace}
    return head | {"metadata": metadata, "spec": {"selector": {}, **spec}}


@pytest.mark.parametrize("deadline", ["15m", "off"])
def test_a_disruption_budget_in_the_way_is_named_and_no_nodes_are_advised(deadline):
    budgets = [disruption_budget("never", maxUnavailable=0), disruption_budget("x", "elsewhere")]
    given = [node("n", 2), quota("a", 1), quota("b"), *running("b", 2), pod("p", "a"), *budgets]
    answer = explain(given, "a/p", "--reclaim-deadline", deadline)
    assert answer["cause"].endswith("under the PodDisruptionBudget b/never")
    [change] = answer["changes"]
    assert change["commands"] == ["kubectl -n b delete poddisruptionbudget never"]
    assert len(change["evicts"]) == 1
    assert ("deadline overrules" in " ".join(answer["notes"])) == (deadline != "off")


def test_a_disruption_budget_that_is_not_the_obstacle_is_not_blamed():
    given = [*ORG, disruption_budget("never", maxUnavailable=0)]
    assert explain(given, "a/p")["cause"] is None
    assert changes(given)[0] == "raise quota org's max of cpu from 4 to 5"


def test_it_does_not_say_that_there_is_room_where_another_pods_victim_will_leave_some():
    full = [node("n", 20), quota("a", 4, 4), pod("low", "a", 4, node="n")]
    waiting = [pod(name, "a", 2, priority=1000) for name in ("first", "second")]
    notes = explain([*full, *waiting], "a/second")["notes"]
    assert notes == ["No change is needed: pods that are to go anyway will leave it room."]


def test_a_cordoned_node_comes_back_before_any_is_added():
    nodes = [node("n", 2), node("away", 2, unschedulable=True)]
    ahead = pod("first", "a", 2, priority=1, preemptionPolicy="Never")
    given = [*nodes, quota("a", 2), *running("a", 2), ahead, pod("p", "a", 2)]
    assert "bring away back; add 1 node like n" in changes(given)


def test_a_pod_that_only_starts_in_the_copy_is_not_offered_for_deletion():
    ahead = pod("first", "a", priority=1)
    given = [node("n", 20), quota("a", 1, 1), ahead, pod("p")]
    assert changes(given) == ["raise quota a's max of cpu from 1 to 2"]


def test_a_higher_min_of_a_flavor_comes_with_a_plain_min_that_covers_all_flavors():
    gpu, old, new = "nvidia.com/gpu", "flavor.quotagate.io/old", "flavor.quotagate.io/new"
    flavors = [
        {
            "apiVersion": "quotagate.io/v1alpha1",
            "kind": "Flavor",
            "metadata": {"name": name},
            "spec": {"resource": gpu, "nodeLabels": {"model": name}},
        }
        for name in ("old", "new")
    ]
    nodes = [node(name, {gpu: 4}, labels={"model": name}) for name in ("old", "new")]
    quotas = [
        quota("a", {gpu: 4, old: 4}, {gpu: 8}),
        quota("b", {gpu: 0}, {gpu: 8}, notes={"shared-weight": json.dumps({gpu: 1000})}),
    ]
    busy = [pod("ours", "a", {gpu: 4}, node="old"), pod("theirs", "b", {gpu: 4}, node="new")]
    mine = pod("p", "a", {gpu: 4}, nodeSelector={"model": "new"})
    assert changes([*flavors, *nodes, *quotas, *busy, mine])[0] == (
        f"raise quota a's min of {new} from 0 to 4 and of {gpu} from 4 to 8"
    )
