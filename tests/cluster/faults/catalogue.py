"""The faults. Each makes sure that it has struck, and returns with both replicas running."""

import math
import re
import time
from functools import partial

from quotagate.kube import resources as kinds
from tests.cluster.faults import checker
from tests.cluster.faults.rig import PATIENCE, RESIDENT
from tests.support.cluster.proxy import HANG, LOST_REPLY
from tests.support.cluster.tenant import refusal
from tests.support.cluster.waiting import wait_for

_RELEASE = re.compile(r"/pods/[^/]+$")
_GANG_RELEASE = re.compile(r"/pods/gangs-[^/]+$")


def _struck(*faults):
    wait_for(lambda: all(fault.remaining == 0 for fault in faults), timeout=PATIENCE)


def _lose_leader(rig, leader):
    """Either it comes back at once, or its lease runs out first."""
    rig.kill(leader)
    rig.proxy.heal()
    if rig.random.random() < 0.15:
        rig.leader(among=rig.others(leader))
    rig.revive(leader)


def _kill_at(rig, method, path):
    """One such write lands with no reply, and none after it does."""
    first = rig.proxy.fail(LOST_REPLY, method, path)
    rig.proxy.fail(HANG, method, path, times=math.inf)
    _struck(first)
    _lose_leader(rig, rig.leader())


def leader_killed_at_a_random_moment(rig):
    leader = rig.leader()
    time.sleep(rig.random.random() / 2)
    _lose_leader(rig, leader)


def leader_killed_mid_release(rig):
    _kill_at(rig, "PATCH", _RELEASE)


def leader_killed_mid_gang(rig):
    _kill_at(rig, "PATCH", _GANG_RELEASE)


def leader_killed_mid_reclaim(rig):
    _kill_at(rig, "POST", "/eviction")


def leader_killed_mid_suspension(rig):
    """The write that suspends a Job lands. The leader dies at once, or when its pods have left."""
    job = rig.tenants.start_job()
    first = rig.proxy.fail(LOST_REPLY, "PATCH", f"/jobs/{job}")
    rig.proxy.fail(HANG, "PATCH", f"/jobs/{job}", times=math.inf)
    rig.tenants.reclaim_from(job)
    _struck(first)
    wait_for(lambda: rig.cluster.get(kinds.JOBS, job)["spec"]["suspend"])
    if rig.random.random() < 0.5:
        wait_for(lambda: not rig.cluster.running(job), timeout=PATIENCE)
    _lose_leader(rig, rig.leader())
    rig.tenants.see_through(job)


def replies_lost_mid_suspension(rig):
    """Both the suspension and the resumption land with no reply."""
    job = rig.tenants.start_job()
    lost = rig.proxy.fail(LOST_REPLY, "PATCH", f"/jobs/{job}", times=2)
    rig.tenants.reclaim_from(job)
    _struck(lost)
    rig.tenants.see_through(job)


def leader_frozen_past_its_lease(rig):
    leader = rig.leader()
    leader.pause()
    rig.delist(leader)
    rig.leader(among=rig.others(leader))
    rig.checker.leader_lost()
    leader.resume()
    rig.enlist(leader)


def every_replica_killed(rig):
    for replica in rig.replicas:
        rig.kill(replica)
    gated = rig.cluster.gated()
    # Once the checker has seen this pod, it has seen the last evictions too.
    name = f"outside-alone-{rig.random.getrandbits(48)}"
    rig.cluster.pod(name)
    wait_for(lambda: name in rig.checker.pods)
    rig.checker.absent = True
    refused = len(rig.load.refusals)
    rig.cluster.wait_running(name)
    for pod in (name, *(each for each in gated if each.startswith("borrower"))):
        rig.cluster.delete(kinds.PODS, pod)
        wait_for(lambda pod=pod: pod not in rig.checker.pods)
    wait_for(lambda: len(rig.load.refusals) > refused)
    assert rig.cluster.running(RESIDENT)
    crd_deletions_tried(rig)
    rig.checker.absent = False
    for replica in rig.replicas:
        replica.restart(wait=False)
    rig.enlist(*rig.replicas)


def rolling_restart(rig):
    for replica in rig.replicas:
        rig.delist(replica)
        assert replica.stop() == 0
        rig.revive(replica)


def api_server_restarted(rig):
    rig.cluster.plane.restart_apiserver()


def etcd_compacted_under_a_watch(rig):
    """The API server's cache keeps a history of its own, so it has to restart as well."""
    expired, seen = rig.proxy.expired_watches, rig.checker.counts["pods"]
    rig.proxy.silence_watches()
    wait_for(lambda: rig.checker.counts["pods"] > seen)
    rig.cluster.plane.compact_etcd()
    rig.cluster.plane.restart_apiserver()
    wait_for(lambda: rig.proxy.expired_watches > expired, timeout=PATIENCE)


def throttled_with_retry_after(rig):
    _struck(rig.proxy.fail(429, times=rig.random.randint(3, 12), retry_after=1))


def server_errors(rig):
    status = rig.random.choice((500, 502, 503, 504))
    _struck(rig.proxy.fail(status, times=rig.random.randint(3, 20)))


def replies_to_writes_lost(rig):
    """A release and a status now, and the next eviction and renewal whenever they come."""
    rig.proxy.fail(LOST_REPLY, "POST", "/eviction")
    rig.proxy.fail(LOST_REPLY, "PUT", "/leases/")
    _struck(*(rig.proxy.fail(LOST_REPLY, "PATCH", path) for path in (_RELEASE, "quotas/")))


def watches_gone_silent(rig):
    rig.proxy.silence_watches()


def token_rotated(rig):
    old = rig.token
    rig.new_token()
    rig.proxy.revoked.add(old)


def crd_deletions_tried(rig):
    """The guard refuses each, so nothing is excused."""
    for resource in (kinds.ELASTIC_QUOTAS, kinds.FLAVORS, kinds.QUOTA_POLICIES):
        said = refusal(partial(rig.cluster.delete, kinds.CRDS, str(resource)))
        assert "quotas are in force" in (said or ""), f"{resource}: {said}"


def quota_crd_deleted(rig):
    rig.checker.deleted = checker.QUOTAS
    _delete_crd(rig, kinds.ELASTIC_QUOTAS)
    rig.make_quotas()


def flavor_crd_deleted(rig):
    rig.checker.deleted = checker.FLAVORS
    _delete_crd(rig, kinds.FLAVORS)
    rig.tenants.make_flavors()


def policy_crd_deleted(rig):
    """The pause ends with its policy, and holds again once that is back."""
    rig.checker.deleted = checker.POLICIES
    rig.checker.paused.clear()
    _delete_crd(rig, kinds.QUOTA_POLICIES)
    held = rig.tenants.held
    wait_for(lambda: not rig.checker.pods[held].gated, timeout=PATIENCE)
    rig.cluster.delete(kinds.PODS, held)
    rig.tenants.pause()


def _delete_crd(rig, resource):
    """An administrator lifts the guard. The caller applies the objects again, as from Git."""
    crd = (kinds.CRDS, str(resource))
    old = _uid(rig, crd)
    rig.cluster.delete_anyway(*crd)
    wait_for(lambda: _uid(rig, crd) not in (old, None), timeout=PATIENCE)


def _uid(rig, where):
    return (rig.cluster.get(*where) or {}).get("metadata", {}).get("uid")


def webhook_configuration_deleted(rig):
    """The leader would put it back in an instant, so it is kept from that until pods are in."""
    rig.checker.deleted = checker.WEBHOOK
    configurations = (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)
    repair = rig.proxy.fail(503, "PATCH", "webhookconfigurations/", times=math.inf)
    unseen = rig.checker.counts["pods that got in unseen"]
    for resource in configurations:
        assert rig.cluster.delete(resource, "quotagate")
    wait_for(lambda: rig.checker.counts["pods that got in unseen"] > unseen + 2, timeout=PATIENCE)
    repair.remaining = 0
    for resource in configurations:
        wait_for(lambda resource=resource: rig.cluster.get(resource, "quotagate"))
    rig.await_webhook()


# How many of each in a soak of 200. The slow ones are the rarer.
FAULTS = {
    leader_killed_at_a_random_moment: 5,
    leader_killed_mid_release: 5,
    leader_killed_mid_gang: 5,
    leader_killed_mid_reclaim: 5,
    leader_killed_mid_suspension: 5,
    replies_lost_mid_suspension: 3,
    leader_frozen_past_its_lease: 2,
    every_replica_killed: 2,
    rolling_restart: 1,
    api_server_restarted: 2,
    etcd_compacted_under_a_watch: 2,
    throttled_with_retry_after: 36,
    server_errors: 36,
    replies_to_writes_lost: 36,
    watches_gone_silent: 2,
    token_rotated: 26,
    crd_deletions_tried: 6,
    quota_crd_deleted: 3,
    flavor_crd_deleted: 3,
    policy_crd_deleted: 3,
    webhook_configuration_deleted: 12,
}
