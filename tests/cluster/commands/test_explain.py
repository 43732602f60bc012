import json
import shlex

import pytest

from quotagate.api import keys
from quotagate.kube import resources as kinds
from tests.support.cluster.reset import ROLE_BINDINGS, ROLES
from tests.support.cluster.tenant import TEAM, role_binding, tenant_of
from tests.support.cluster.waiting import wait_for


def explain(cluster, *words, **options):
    return json.loads(cluster.quotagate("explain", *words, "-o", "json", **options).stdout)


def make(cluster, change):
    assert change["commands"]
    for command in change["commands"]:
        cluster.kubectl(*shlex.split(command)[1:])


def two_full_teams(cluster):
    cluster.node(cpu=8)
    cluster.serve()
    cluster.quota("org", 4, 4, is_parent=True)
    for team in "ab":
        cluster.quota(team, 2, 4, parent="org")
        cluster.pods(team, 2, team)
        cluster.wait_running(team, 2)


def test_raising_the_max_that_it_names_starts_the_pod_and_less_does_not(cluster):
    two_full_teams(cluster)
    cluster.pod("late", "a", cpu=2)
    cluster.wait_reason("late", "OverShare")
    answer = explain(cluster, "late")
    assert ("max", "org", 1) in [(e["kind"], e["quota"], e["level"]) for e in answer["limits"]]
    change = answer["changes"][0]
    assert (change["summary"], change["evicts"]) == ("raise quota org's max of cpu from 4 to 6", [])
    cluster.edit_quota("org", max="5999m")
    cluster.wait_reason("late", saying="5999m")
    make(cluster, change)
    cluster.wait_running("late")
    assert cluster.evictions() == []


def test_moving_a_min_as_it_says_starts_the_job_at_the_cost_that_it_says(cluster):
    cluster.node(cpu=4)
    cluster.serve()
    cluster.quota("a", 1)
    cluster.quota("b", 3)
    for rank in range(3):
        cluster.pod(f"b-{rank}", "b", priority=rank + 1)
    cluster.wait_running("b", 3)
    cluster.job("train", "a", 2)
    cluster.wait_running("train", 1)
    cluster.wait_reason(cluster.wait_gated("train")[0], "OverShare")
    answer = explain(cluster, "job/train")
    assert answer["pods"] == {"Running": 1, "Waiting": 1}
    (change,) = [each for each in answer["changes"] if "min" in each["summary"]]
    make(cluster, change)
    cluster.wait_running("train", 2)
    assert (
        change["evicts"] == [f"default/{name}" for name in cluster.evictions()] == ["default/b-0"]
    )


def test_the_change_for_a_gang_starts_all_of_it(cluster):
    cluster.node(cpu=8)
    cluster.serve()
    cluster.quota("a", 1, 2)
    cluster.pod_group("ring", 3)
    cluster.pods("member", 3, "a", gang="ring")
    cluster.wait_reason("member-0", "NeverFits")
    make(cluster, explain(cluster, "gang", "ring")["changes"][0])
    cluster.wait_running("member", 3)


def test_other_kinds_of_change_work_too(cluster):
    cluster.cordon(cluster.node(cpu=1))
    cluster.serve()
    cluster.quota("team", 1, 1)
    cluster.pod("first", "team")
    cluster.wait_reason("first")
    make(cluster, explain(cluster, "first")["changes"][0])
    cluster.wait_running("first")
    cluster.pod("second", "team")
    cluster.wait_reason("second", "AtMax")
    growing, freeing = explain(cluster, "second")["changes"]
    make(cluster, freeing)
    cluster.wait_running("second")
    assert growing["summary"].endswith("max of cpu from 1 to 2; add 1 node like node-1")
    cluster.node(cpu=1)
    make(cluster, growing)
    cluster.pod("misspelt", "taem")
    cluster.wait_reason("misspelt", "UnknownQuota")
    make(cluster, explain(cluster, "misspelt")["changes"][0])
    cluster.wait_running("misspelt")


def test_a_planned_reclaim_has_the_leaders_time(cluster):
    cluster.node(cpu=1)
    cluster.serve("--reclaim-delay", "1h")
    cluster.quota("a", 1)
    cluster.quota("b", 0)
    cluster.pod("borrower", "b")
    cluster.wait_running("borrower")
    cluster.pod("owner", "a")
    said = cluster.wait_reason("owner", "ReclaimPlanned")["message"]
    answer = explain(cluster, "owner")
    assert answer["reclaim"]["victims"] == ["default/borrower"]
    assert f"evicted at {answer['reclaim']['at']}" in said
    assert answer["changes"] == []
    [event] = wait_for(lambda: cluster.events("borrower", "EvictionPlanned"))
    assert event["related"]["name"] == "owner"

    cluster.node("another", cpu=1)
    cluster.wait_running("owner")
    wait_for(
        lambda: keys.OUTLOOK not in cluster.get(kinds.PODS, "owner")["metadata"]["annotations"]
    )


def test_an_eviction_takes_the_place_of_the_notices_before_it(cluster):
    def shown_after(*reasons):
        for reason in reasons:
            pod = {"kind": "Pod", "namespace": "default", "name": "gone"}
            event = {"involvedObject": pod, "reason": reason, "source": {"component": "quotagate"}}
            metadata = {"name": reason.lower(), "namespace": "default"}
            cluster.create(kinds.EVENTS, {"metadata": metadata, **event})
        return sorted(each["reason"] for each in explain(cluster, "gone")["events"])

    cluster.serve()
    notices = ["EvictionPlanned", "EvictionWithdrawn"]
    assert shown_after(*notices) == notices
    assert shown_after("Reclaimed") == ["Reclaimed"]


def test_a_job_with_no_pods_says_why_it_has_none(cluster):
    cluster.serve("--refuse-at-creation")
    cluster.job("refused", "missing")
    wait_for(lambda: cluster.events("refused", "FailedCreate"))
    answer = explain(cluster, "job", "refused")
    assert answer["state"] == "NoPods"
    assert "FailedCreate" in answer["notes"][0]


@pytest.fixture
def tenant(cluster):
    """The kubeconfig of a user who may edit one namespace."""
    with tenant_of(cluster):
        yield cluster.plane.service_account_kubeconfig("tenant", TEAM)


def test_a_tenant_learns_why_it_waits_and_which_quota_needed_its_room(cluster, tenant):
    cluster.node(cpu=2)
    cluster.serve()
    cluster.quota(TEAM, 1, namespace=TEAM)
    cluster.quota("other", 1)
    cluster.pod("keeps", namespace=TEAM, priority=1)
    cluster.pod("goes", namespace=TEAM)
    cluster.wait_running("", 2)
    cluster.pod("owner", "other")
    cluster.wait_gone("goes")
    wait_for(lambda: cluster.events("goes", "Reclaimed"))
    gone = explain(cluster, "goes", "-n", TEAM, kubeconfig=tenant)
    assert (gone["state"], gone["events"][0]["needed_by"]) == ("Evicted", None)
    assert "a pod of another namespace: quota other takes back" in gone["events"][0]["message"]
    assert "default/owner" not in str(gone)
    assert explain(cluster, "goes", "-n", TEAM)["events"][0]["needed_by"] == "default/owner"

    cluster.wait_running("owner")
    cluster.pod("again", namespace=TEAM)
    cluster.wait_reason("again", "OverShare")
    answer = explain(cluster, "again", "-n", TEAM, kubeconfig=tenant)
    assert (answer["reason"], answer["place"]) == ("OverShare", 1)
    assert "share of 1," in answer["message"]
    assert [each["name"] for each in answer["holders"]] == ["team/keeps"]

    rule = {
        "apiGroups": ["scheduling.sigs.k8s.io"],
        "resources": ["elasticquotas"],
        "verbs": ["list"],
    }
    cluster.create(ROLES, {"metadata": {"name": "quotas", "namespace": TEAM}, "rules": [rule]})
    cluster.create(ROLE_BINDINGS, role_binding("quotas", "Role", "quotas", "tenant", TEAM))

    def runtime():
        shown = cluster.quotagate("tree", "-n", TEAM, "-o", "json", kubeconfig=tenant).stdout
        return {name: each["runtime"] for name, each in json.loads(shown)["quotas"].items()}

    wait_for(runtime, {TEAM: {"cpu": 1000}})
    assert explain(cluster, "team/again", kubeconfig=tenant)["figures"]["min"] == {"cpu": 1000}
    refused = cluster.quotagate("plan", "--delete", TEAM, kubeconfig=tenant, check=False)
    assert refused.returncode == 2
    assert f"may not list all {kinds.ELASTIC_QUOTAS}" in refused.stderr


def test_the_victims_are_those_that_have_the_leaders_notice(cluster):
    cluster.node(cpu=8)
    cluster.serve("--reclaim-delay", "1h")
    cluster.quota("a", 1)
    cluster.quota("b", 0)
    # Against the order of names, in which the command reads them.
    names = [f"borrower-{n}" for n in reversed(range(8))]
    for name in names:
        cluster.pod(name, "b")
    cluster.wait_running("borrower", 8)
    cluster.pod("owner", "a")
    cluster.wait_reason("owner", "ReclaimPlanned")

    def noticed():
        stored = (cluster.get(kinds.PODS, name)["metadata"] for name in names)
        return [
            f"default/{each['name']}" for each in stored if keys.EVICT_AT in each["annotations"]
        ]

    victims = wait_for(noticed)
    assert explain(cluster, "owner")["reclaim"]["victims"] == victims
