"""The end of a run: racks of equal nodes, on which small pods are in the way of large ones."""

from quotagate.engine.model.decisions import Cause
from quotagate.engine.model.objects import Node, QuotaSpec
from tests.engine.simulation import makers, pod_sets, users

_GPUS = 4


def check(world):
    """For a cluster with no workloads."""
    rng = world.extra_rng
    nodes = rng.choice([3, 4, 4])
    _rebuild(world, nodes)
    rng.choice([_scatter, _scatter, _roll_out, pod_sets.check])(world, nodes)
    for name in list(world.workloads):
        users.cancel(world, name)
    world.calm(2 * 3600)


def _rebuild(world, nodes):
    """Quotas a and b have a min each, which add up to the cluster, and c has none."""
    for kind in ("terms", "disruption_budget", "pod", "node", "quota"):
        for key in list(world.truth[kind]):
            world.write(kind, key, None)
    world.has_pool = world.has_policies = False
    world.policy, world.flavors = world.policy._replace(capacity={}, pack=()), []
    world.policy = world.policy._replace(move=world.as_shipped or world.extra_rng.random() < 0.9)
    for index in range(nodes):
        name = f"n{index}"
        labels = {"zone": "e", "rack": "xy"[index // 2], "model": "old", "host": name}
        world.write("node", name, Node(name, {"cpu": 8, "gpu": _GPUS, "disk": 9}, labels=labels))
    for name, least in (("a", _GPUS), ("b", _GPUS * (nodes - 1)), ("c", 0)):
        world.write("quota", name, QuotaSpec(name, {"gpu": least}, {"gpu": 50}))
    world.restart()


def _service(name, quota, gpus, replicas):
    pod = makers.plain_pod(name, quota, gpu=gpus)._replace(grace=30)
    return makers.Workload(pod._replace(deployment=name, owner=f"ReplicaSet/{name}-1"), replicas)


def _scatter(world, nodes):
    """Owners of whole nodes come and go, with restarts and late news in between."""
    rng = world.extra_rng
    replicas = rng.choice([2, 3, 4, 4])
    world.workloads["web"] = _service("web", "a", 1, replicas)
    for turn in range(4):
        world.calm(rng.choice([1, 100]))
        if replicas < _GPUS:
            job = makers.plain_pod(f"job{turn}", "a", gpu=1)
            job = job._replace(is_job=True, owner=f"Job/job{turn}")
            world.workloads[f"job{turn}"] = makers.Workload(job, _GPUS - replicas)
            world.calm(rng.choice([1, 100, 1300]))
        large = makers.plain_pod(f"large{turn}", "b", gpu=_GPUS)
        if rng.random() < 0.5:
            on_one = makers.selecting(host=f"n{rng.randrange(nodes)}")
            world.workloads[f"large{turn}"] = makers.Workload(large._replace(placement=on_one), 1)
        else:
            world.workloads[f"large{turn}"] = makers.Workload(large, rng.randint(1, nodes - 1))
        world.calm(rng.choice([10, 31, 61]))
        if rng.random() < 0.3:
            world.restart()
        world.calm(900)
        world.judge.check_books(world)
        world.judge.check_rest(world, for_good=False)
        assert all(pod.node for pod in world.pods_of("web")), "a moved pod did not run again"
        if turn == 0 and replicas == _GPUS and world.policy.reclaim != "off" and world.policy.move:
            _check_it_started(world)
        for name in {f"large{turn}", f"job{turn}"} & world.workloads.keys():
            users.cancel(world, name, succeeds=True)


def _check_it_started(world):
    """One node has room for all the replicas, and none has been moved before."""
    is_restarted = world.started_at > min(pod.created for pod in world.pods_of("large0"))
    if not (is_restarted or world.policy.min_run_time or world.policy.guarantee_usage):
        world.judge.seen["moves that were owed"] += 1
        assert world.pods_of("large0")[0].node, "promise 2: nobody was moved for a whole node"


def _roll_out(world, nodes):
    """Quota a is at its min, and c borrows all the rest."""
    rng, judge, policy = world.extra_rng, world.judge, world.policy
    gpus, gets_ready = rng.choice([1, 2]), rng.random() < 0.6
    world.workloads["web"] = _service("web", "a", gpus, _GPUS // gpus)
    world.calm(10)
    world.workloads["rest"] = makers.Workload(makers.plain_pod("rest", "c", gpu=1), _GPUS * nodes)
    world.calm(200)
    before = len(judge.evictions)
    users.roll_out(world, "web", gets_ready=gets_ready)
    for _ in range(30):
        world.calm(120)
        serving = [p for p in world.pods_of("web") if p.node and p.ready and not p.grace_ends]
        assert len(serving) >= _GPUS // gpus, "a rollout lost a ready replica"
    judge.check_rest(world, for_good=False)
    reclaimed = [each for each in judge.evictions[before:] if each.cause is Cause.RECLAIMED]
    assert len(reclaimed) <= _GPUS + gpus, "promise 6: a rollout goes on evicting"
    reclaims = policy.reclaim != "off" and not policy.guarantee_usage
    if gets_ready and reclaims and policy.revoke_after is None:
        judge.seen["rollouts"] += 1
        owners = {pod.owner for pod in world.pods_of("web")}
        assert owners == {world.workloads["web"].template.owner}, "a rollout did not finish"
