"""Owners and pods as watches bring them: late, in any order, and forged."""

import itertools
from collections.abc import Sized

from quotagate.engine.model.objects import GangSpec, Topology
from quotagate.workloads import keys
from quotagate.workloads.suspension import resuming
from tests.support.manifests.owners import (
    job,
    job_set,
    owned,
    owner,
    replicated_job,
    spark_labels,
)
from tests.support.owners import owner_from
from tests.workloads.watching import MARK, READER, Watch, pod, stored


def job_set_family():
    top = stored(job_set("set", replicated_job("w", 2), quota="a"))
    child = stored(owned(job("set-w-0", 2), top))
    labels = {keys.REPLICATED_JOB: "w"}
    child["metadata"]["labels"] |= labels
    return top, child, pod("p", parent=child, labels=labels)


def test_a_pod_waits_for_each_of_its_owners_and_any_order_gives_the_same():
    outcomes = []
    for order in itertools.permutations(job_set_family()):
        watch = Watch().show(*order[:2])
        assert all("has not been seen" in each.veto for each in watch.pods.values())
        outcomes.append(watch.show(order[2]).pods["p"])
    assert all(each == outcomes[0] for each in outcomes)
    joined = outcomes[0]
    assert (joined.veto, joined.gang, joined.quota) == (None, "JobSet/set", "a")
    assert joined.queued_at == joined.created - 3600


def test_what_a_child_job_has_finished_counts_for_the_job_set():
    top, child, member = job_set_family()
    watch = Watch().show(top, child, member, child | {"status": {"succeeded": 1}})
    assert watch.pods["p"].gang_spec.succeeded == 1


def test_a_pod_group_learns_of_finished_members_from_its_pods():
    parent = stored(job("j", 3)) | {"status": {"succeeded": 1}}
    rack = {"quotagate.io/topology": "rack"}
    watch = Watch().show(parent, *(pod(n, "a", parent, gang="g", annotations=rack) for n in "pq"))
    assert watch.workloads.changed_groups == {"default/g"}
    assert {watch.pods[name].topologies for name in "pq"} == {(Topology("rack"),)}
    wanted = GangSpec(3, succeeded=1)
    assert watch.workloads.amended("default/g", GangSpec(3)) == wanted
    for uid in "pq":
        watch.workloads.remove_pod(uid)
    assert watch.workloads.amended("default/g", GangSpec(3)) == GangSpec(3)


def test_many_changes_of_an_owners_size_cost_one_pass_over_its_pods():
    parent = stored(job("j", 3, distributed=True))
    watch = Watch().show(parent, *(pod(name, parent=parent) for name in "pqr"))
    for size in range(4, 100):
        read = owner_from(stored(job("j", size, distributed=True)), READER)
        assert watch.workloads.set_owner(watch.key(read), read) == []
    assert [each.gang_spec.min_members for (each,) in watch.workloads.refresh()] == [99] * 3


def test_a_driver_leads_the_pods_that_it_owns_in_any_order():
    for labels in ({}, spark_labels("app", "driver")):
        driver = pod("driver", "a", labels=labels, released=True)
        family = (driver, pod("one", parent=driver), pod("other", "b", parent=driver))
        for order in itertools.permutations(family):
            pods = Watch().show(*order).pods
            assert [(p.gang, p.leader, p.quota, p.veto) for _, p in sorted(pods.items())] == [
                ("Pod/driver", True, "a", None),
                ("Pod/driver", False, "a", None),
                (None, False, "b", None),
            ]


def test_executors_with_no_driver_in_the_cluster_start_one_by_one():
    (executor,) = Watch().show(pod("e", labels=spark_labels("app", "executor"))).pods.values()
    assert (executor.gang, executor.veto) == (None, None)


def test_an_owner_cannot_move_the_charge_of_a_released_pod():
    parent = stored(job("j", 1, quota="victim"))
    watch = Watch().show(parent, pod("p", parent=parent, released=True))
    assert watch.pods["p"].quota is None


def test_a_forged_reference_reaches_no_other_namespace_quota_or_incarnation():
    parent = stored(job("j", 2, distributed=True, quota="a"))
    earlier = parent | {"metadata": parent["metadata"] | {"uid": "earlier"}}
    watch = Watch().show(
        parent,
        pod("member", parent=parent),
        pod("abroad", parent=parent, namespace="other"),
        pod("stale", parent=earlier),
        pod("intruder", "b", parent=parent),
        pod("namesake", "b", gang="Job/j", gang_size=1),
    )
    assert [uid for uid, each in watch.pods.items() if each.gang == "Job/j"] == ["member"]
    assert watch.pods["abroad"].veto and watch.pods["stale"].veto
    under = watch.workloads.pods_of(watch.workloads.owners_of("member")[0])
    assert [each.uid for each in under] == ["member", "intruder"]


def test_owners_that_own_each_other_end():
    one, two = stored(job("one", 1)), stored(job("two", 1))
    first, second = pod("first"), pod("second")
    watch = Watch().show(owned(one, two), owned(two, one), pod("p", parent=one))
    watch.show(owned(first, second), owned(second, first))
    assert [each.veto for each in watch.pods.values()] == [None] * 3
    assert watch.workloads.owners_of("first") == []


def test_running_pods_stay_a_gang_when_their_owner_is_deleted_and_nothing_is_kept_after():
    parent = stored(job("j", 2, distributed=True))
    watch = Watch().show(parent, pod("p", parent=parent, released=True))
    watch.delete(parent)
    assert (watch.pods["p"].gang, watch.pods["p"].veto) == ("Job/j", None)
    watch.workloads.remove_pod("p")
    workloads = watch.workloads
    for part in (workloads, workloads._index, workloads._relations, workloads._additions):
        assert not any(value for value in vars(part).values() if isinstance(value, Sized))


def test_kubernetes_own_gangs_are_read_from_the_pod():
    groups = [{"name": "w", "policy": {"gang": {"minCount": 4}}}, {"name": "b", "policy": {}}]
    workload = stored(owner("scheduling.k8s.io/v1alpha1", "Workload", "x", {"podGroups": groups}))
    refs = {name: {"workloadRef": {"name": "x", "podGroup": name}} for name in "wb"}
    refs["g"] = {"schedulingGroup": {"podGroupName": "group"}}
    pods = Watch().show(*(pod(n, spec=spec) for n, spec in refs.items()), workload).pods
    assert [(p.gang, p.gang_spec, p.veto) for p in pods.values()] == [
        ("Workload/x/w", GangSpec(4), None),
        (None, None, None),
        ("group", None, None),
    ]


def test_a_group_of_a_size_that_cannot_be_read_waits_and_says_why():
    for count, complaint in (("many", "is not a number of pods"), ("999999999", "the most is")):
        member = pod("p", labels={keys.KUEUE_GROUP: "g"}, annotations={keys.KUEUE_COUNT: count})
        veto = Watch().show(member).pods["p"].veto
        assert keys.KUEUE_COUNT in veto and complaint in veto


def test_only_our_own_suspension_is_undone():
    def resumes(marked, *managers):
        fields = [{"manager": m, "fieldsV1": {"f:spec": {"f:suspend": {}}}} for m in managers]
        annotations = {MARK: "Reclaimed"} if marked else {}
        metadata = {"resourceVersion": "1", "annotations": annotations, "managedFields": fields}
        patch = resuming({"metadata": metadata, "spec": {"suspend": True}}, "spec.suspend")
        return bool(patch and "spec" in patch)

    assert resumes(True, "quotagate")
    assert not resumes(False, "quotagate")
    assert not resumes(True, "kubectl")
    assert not resumes(True, "quotagate", "kubectl")
