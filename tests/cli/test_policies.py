import json

import pytest

from tests.support.cluster import objects
from tests.support.commands import broken_rules, plan, problems, run, saved

GPU = "nvidia.com/gpu"
CAPACITY = ("--capacity", f"{GPU}=16")
WEEKEND = {"schedule": "0 18 * * FRI", "duration": "62h", "min": {GPU: 12}}


def quota(name, minimum=8):
    head = {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1", "kind": "ElasticQuota"}
    return head | objects.quota(name, {"gpu": minimum}, {"gpu": 16}, namespace="default")


def policy(name, status=None, **spec):
    head = {"apiVersion": "quotagate.io/v1alpha1", "kind": "QuotaPolicy"}
    return head | {"metadata": {"name": name}, "spec": spec, "status": status}


def pods(name, count):
    head = {"apiVersion": "v1", "kind": "Pod"}
    return [head | objects.pod(f"{name}-{n}", name, gpu=1) for n in range(count)]


TEAMS = [quota("a"), quota("b")]


def test_validate_names_the_field_and_the_cause(tmp_path):
    assert run("validate", "-", given=[*TEAMS, policy("a")]).stdout == (
        "No problems in 2 quotas and 1 policy.\n"
    )
    given = [*TEAMS, policy("a", windows=[WEEKEND, WEEKEND]), policy("c")]
    assert broken_rules(given) == ["policy-windows-overlap", "policy-no-quota"]
    refused = run("validate", "-", given=[*TEAMS, policy("a", maxRunTime="1d")])
    assert (refused.exit_code, "spec.maxRunTime" in refused.stderr) == (2, True)

    stored = saved(tmp_path / "stored.json", [*TEAMS, policy("a", windows=[WEEKEND])])
    smaller = quota("a")
    smaller["spec"]["max"][GPU] = "10"
    [found] = problems([smaller], "--against", stored)
    assert "spec.windows[0].min" in found["message"] and "only 10" in found["message"]


@pytest.mark.parametrize(("at", "started"), [("2027-01-07T12:00Z", 16), ("2027-01-09 12:00", 4)])
def test_plan_follows_windows_at_the_given_time(at, started):
    given = [*TEAMS, policy("a", windows=[WEEKEND]), *pods("b", 16)]
    found = plan(given, *CAPACITY, "--at", at)
    assert len(found["start"]) == started
    assert found["policies"]["a"]["windows"][0]["open"] == (started == 4)


def test_plan_goes_by_the_budget_that_a_saved_policy_shows_until_it_renews():
    period = {"since": "2027-01-01T00:00:00Z", "renews": "2027-02-01T00:00:00Z"}
    status = {"budget": period | {"usedHours": {GPU: 100}}}
    given = [*TEAMS, policy("a", status, budget={"period": "month", "hours": {GPU: 100}})]
    given += pods("a", 9)
    found = plan(given, *CAPACITY, "--at", "2027-01-31")
    assert [each["reason"] for each in found["wait"]] == ["BudgetSpent"]
    assert plan(given, *CAPACITY, "--at", "2027-02-01")["wait"] == []


def test_explain_offers_the_change_to_a_policy_that_lets_a_pod_start():
    def explain(*given):
        flags = ("-f", "-", *CAPACITY, "-o", "json")
        return json.loads(run("explain", "quota/b", *flags, given=[*TEAMS, *given]).stdout)

    [change] = explain(policy("b", state="Paused"), *pods("b", 1))["changes"]
    assert "patch quotapolicy b" in change["commands"][0] and '"Open"' in change["commands"][0]
    large = pods("b", 1)[0] | objects.pod("large", "b", gpu=14)
    changes = explain(policy("a", lendingLimit={GPU: 4}), large)["changes"]
    assert changes[0]["summary"] == "lift the lending limit of a"


def test_simulate_compares_with_no_policies_and_waits_for_a_budget_to_renew(tmp_path):
    budget = {"period": "week", "hours": {GPU: 8}, "whenSpent": "Stop"}
    quotas = saved(tmp_path / "quotas.json", [*TEAMS, policy("a", budget=budget)])
    trace = f"name,quota,submit,duration,{GPU}\nfirst,a,0,3600,8\nnext,a,7200,60,1\n"
    flags = ("--quotas", quotas, *CAPACITY, "-o", "json")
    monday = run("simulate", "-", *flags, "--start", "2027-01-04", given=trace)
    found = json.loads(monday.stdout)
    worst = {name: found[name]["wait_seconds"]["worst"] for name in ("fixed", "no-policies")}
    assert found["wait_seconds"]["worst"] == 7 * 86_400 - 7200
    assert worst == {"fixed": 0, "no-policies": 0}
    assert "give --start" in run("simulate", "-", *flags, given=trace).stderr


def test_members_of_a_trace_are_held_to_their_max(tmp_path):
    members = {"by": "namespace", "max": {GPU: 1}}
    quotas = saved(tmp_path / "quotas.json", [*TEAMS, policy("a", members=members)])
    trace = f"name,quota,member,submit,duration,{GPU}\n"
    trace += "".join(f"{n},a,{who},0,60,1\n" for n, who in enumerate(["ann", "ann", "bob"]))
    result = run("simulate", "-", "--quotas", quotas, *CAPACITY, "-o", "json", given=trace)
    assert json.loads(result.stdout)["wait_seconds"]["worst"] == 60
