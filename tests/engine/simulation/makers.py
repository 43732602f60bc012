"""Random settings, trees, nodes and workloads: dense, and small enough for brute force."""

from typing import NamedTuple

from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.objects import (
    DisruptionBudget,
    Flavor,
    GangSpec,
    Node,
    Pod,
    PodTemplate,
    QuotaSpec,
    Role,
    SharedClaim,
    Topology,
)
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import (
    ANYWHERE,
    NODE_NAME,
    Peers,
    Placement,
    PodSelector,
    Requirement,
    Taint,
    Toleration,
)
from quotagate.engine.model.terms import Terms

RESOURCES = ("cpu", "gpu")
LEAVES = ("a", "b", "c", "d", "e")
PARENTS = ("p", "q", "r")
# Quota d belongs to a tenant that means harm, and lives in a namespace of its own.
HOSTILE = "d"
# The root of a node pool, its one node and its teams.
POOL, POOL_NODE, POOLED = "lab", "np", ("c", "e")
IN_POOL = (Requirement("pool", "In", (POOL,)),)
FLAVORS = {m: Flavor(m, "gpu", (("model", m),), cost) for m, cost in (("old", 1), ("new", 2))}
LONG_GRACE = 3000
DRAIN = Terms(stop=Wait(Reason.DRAINING, "it is draining"), drain=True)


class Workload(NamedTuple):
    """A controller that keeps `count` pods; with a leader, only while that one runs."""

    template: Pod
    count: int
    leader: Pod | None = None
    # Its leader never creates the workers that it names.
    is_lazy: bool = False
    # Pods that differ from each other, in place of `count` like the template.
    members: tuple[Pod, ...] = ()


def random_policy(rng):
    return Policy(
        capacity={"gpu": 24} if rng.random() < 0.1 else {},
        reclaim=rng.choice(["share"] * 8 + ["min", "min", "off"]),
        displace=rng.random() < 0.85,
        reclaim_delay=rng.choice([0, 0, 30]),
        max_patience=3600,
        min_run_time=rng.choice([0, 0, 0, 100]),
        evictions_per_minute=rng.choice([600, 600, 600, 2]),
        reclaim_deadline=rng.choice([None] * 6 + [200]),
        revoke_after=rng.choice([None] * 19 + [120]),
        lend_leftovers=rng.random() < 0.9,
        scale_min=rng.random() < 0.9,
        guarantee_usage=rng.random() < 0.03,
        hold_after=rng.choice([300, 1200]),
        pack=("gpu",) if rng.random() < 0.15 else (),
    )


def random_quota(rng, name, flavored=False, *, borrows=False):
    """`borrows`: it has little or no min."""
    above = {"p": [None], "q": [None, "p", "p"], "r": ["p", "q", "q"]}
    parents = above.get(name, [None, None, None, *PARENTS])
    mins = [2, 4, 6] if name in PARENTS else [0, 0, 0, 1, 2] if borrows else [0, 2, 2, 2, 4, 4]
    minimum = {r: rng.choice(mins) for r in RESOURCES}
    maximum = {r: minimum[r] + rng.choice([2, 6, 50, 50, 50, 50, 50, 50]) for r in RESOURCES}
    if flavored and rng.random() < 0.5:
        key = rng.choice(list(FLAVORS.values())).key
        minimum[key] = rng.randint(0, minimum["gpu"])
        maximum[key] = minimum[key] + rng.choice([1, 50, 50])
    return QuotaSpec(
        name,
        minimum,
        maximum,
        parent=rng.choice(parents),
        is_parent=name in PARENTS,
        weight={r: rng.choice([1, 2, 5, 100]) for r in RESOURCES} if rng.random() < 0.3 else {},
        lend=rng.random() < 0.93,
    )


def pool_of(node):
    size = {r: node.allocatable[r] for r in RESOURCES}
    return QuotaSpec(
        POOL, size, size, is_parent=True, tree=POOL, pool_capacity=size, pool_nodes=IN_POOL
    )


def without_cpu(spec):
    def trimmed(amounts):
        return {resource: n for resource, n in amounts.items() if resource != "cpu"}

    return spec._replace(min=trimmed(spec.min), max=trimmed(spec.max), weight=trimmed(spec.weight))


def random_terms(rng):
    return rng.choice(
        [
            Terms(lending_limit={"gpu": rng.choice([0, 1, 2])}),
            Terms(stop=Wait(Reason.PAUSED, "it is paused")),
            Terms(stop_borrowing=Wait(Reason.BUDGET_SPENT, "its budget is spent")),
            Terms(members_by="user", member_max={"gpu": rng.choice([2, 4])}),
            Terms(max_run_time=rng.choice([900, 2000])),
            Terms(max_run_time=rng.choice([900, 2000])),
            DRAIN,
            Terms(keep_budgets=True),
            Terms(reclaim_delay=rng.choice([0, 60]), min_run_time=rng.choice([0, 50])),
        ]
    )


def random_window(rng, spec):
    least = min(spec.min.get("gpu", 0) + rng.choice([1, 2, 4]), spec.max["gpu"])
    return Terms(min={"gpu": least}, lending_limit={"gpu": 0}, calls_in_loans=True)


def random_node(rng, name):
    size = {"cpu": rng.choice([4, 6, 8]), "gpu": rng.choice([0, 2, 4, 4, 4, 4, 6])}
    labels = {"zone": rng.choice("ew"), "rack": rng.choice("xy"), "model": rng.choice([*FLAVORS])}
    labels["host"] = name
    return Node(name, {**size, "disk": 100}, labels=labels, usable=rng.random() < 0.95)


def random_pool_node(rng):
    node = random_node(rng, POOL_NODE)
    taints = (Taint("pool", POOL, "NoSchedule"),) if rng.random() < 0.5 else ()
    size = {**node.allocatable, "gpu": rng.choice([2, 4, 6])}
    return node._replace(allocatable=size, labels={**node.labels, "pool": POOL}, taints=taints)


def random_workload(rng, name, others=(), *, limits=False, quotas=LEAVES):
    """`others` are the gangs that there are already."""
    size = {"cpu": rng.choice([0, 1, 1, 1, 2]), "gpu": rng.choice([0, 1, 1, 1, 2, 4])}
    size["cpu"] = size["cpu"] or int(not size["gpu"])
    count, quota = rng.choice([1, 1, 2, 2, 3]), rng.choice(quotas)
    is_hostile = quota == HOSTILE
    wish = rng.choice([None] * 9 + [("zone", "e"), ("model", "new")])
    pod = Pod(
        "",
        "hostile" if is_hostile else "ns",
        "",
        size,
        size,
        quota=quota,
        priority=rng.choice([0, 5, 1000] if is_hostile else [0, 0, 0, 5]),
        preemptible=rng.random() < 0.94,
        placement=Placement((Requirement(wish[0], "In", wish[1:]),)) if wish else ANYWHERE,
        labels={"app": name, "user": rng.choice("uv")},
        owner=f"Job/{name}",
        grace=LONG_GRACE if rng.random() < (0.3 if is_hostile else 0.04) else rng.choice([0, 30]),
        max_run_time=rng.choice([300, 700, 1500]) if limits and rng.random() < 0.8 else None,
    )
    if rng.random() > 0.35:
        return Workload(pod, count)
    spec = GangSpec(rng.randint(min(2, count), count))
    if is_hostile and others:
        spec = spec._replace(group=(rng.choice(others),), timeout=rng.choice([3, 600]))
    elif rng.random() < 0.25:
        spec = spec._replace(topologies=(Topology("rack", rng.random() < 0.7),))
    elif rng.random() < 0.3:
        worker = Role("worker", spec.min_members, True, PodTemplate(size, size, pod.placement))
        spec = GangSpec(1 + spec.min_members, roles=(Role("leader", 1), worker))
        pod = pod._replace(gang=name, gang_spec=spec, role="worker")
        return Workload(pod, count, pod._replace(role="leader", leader=True), rng.random() < 0.2)
    return Workload(pod._replace(gang=name, gang_spec=spec), count)


def hardened(rng, workload):
    """Some take many cores and no GPU, and some may not survive an eviction."""
    pod, is_fragile = workload.template, rng.random() < 0.15
    if not workload.leader and rng.random() < 0.2:
        size = {"cpu": rng.choice([2, 4]), "gpu": 0}
        pod = pod._replace(requests=size, charge=size)
    return workload._replace(template=pod._replace(fragile=is_fragile))


def as_service_or_job(rng, workload):
    """Kinds of pod that can be moved."""
    pod = workload.template
    if workload.leader or pod.shared_claims:
        return workload
    if pod.gang or rng.random() < 0.4:
        return with_pods(workload, is_job=True)
    name = pod.labels["app"]
    return with_pods(workload, deployment=name, owner=f"ReplicaSet/{name}-1")


def with_pods(workload, **fields):
    leader = workload.leader and workload.leader._replace(**fields)
    changed = workload._replace(template=workload.template._replace(**fields), leader=leader)
    spec = workload.template.gang_spec
    if leader and "placement" in fields:
        template = spec.roles[1].template._replace(placement=fields["placement"])
        roles = (spec.roles[0], spec.roles[1]._replace(template=template))
        return with_pods(changed, gang_spec=spec._replace(roles=roles))
    return changed


def in_pool(workload):
    """As the webhook changes a pool's pods."""
    old = workload.template.placement
    tolerations = (Toleration("pool", "Exists"),)
    placement = old._replace(node_selector=old.node_selector + IN_POOL, tolerations=tolerations)
    return with_pods(workload, placement=placement)


def with_a_rule(rng, workload, others):
    """It keeps away from, or near to, its own pods or those of one of the `others`."""
    pod = workload.template
    about = rng.choice([pod, *others])
    selector = (Requirement("app", "In", (about.labels["app"],)),)
    rule = PodSelector(rng.choice(["host", "host", "zone"]), selector, frozenset([about.namespace]))
    peers = Peers(affinity=(rule,)) if rng.random() < 0.4 else Peers(anti_affinity=(rule,))
    return with_pods(workload, placement=pod.placement._replace(peers=peers))


def with_a_shared_claim(rng, workload, node):
    """Its pods have no GPU of their own, and share some on that node."""
    pod, size, devices = workload.template, {"cpu": 1, "gpu": 0}, {"gpu": rng.choice([1, 2])}
    claim = SharedClaim(f"{pod.namespace}/{pod.labels['app']}", devices, devices)
    placement = Placement(also=(((Requirement(NODE_NAME, "In", (node,)),),),))
    return with_pods(
        workload, requests=size, charge=size, shared_claims=(claim,), placement=placement
    )


def plain_pod(name, quota, **size):
    size = {"cpu": 0, "gpu": 0, **size}
    namespace, labels = "hostile" if quota == HOSTILE else "ns", {"app": name, "user": "u"}
    return Pod("", namespace, "", size, size, quota=quota, labels=labels, grace=0)


def linked(workload, name):
    """Two gangs like this one, which name each other."""
    first = workload.template
    keys = tuple(f"{first.namespace}/{gang}" for gang in (first.gang, name))
    first = first._replace(gang_spec=first.gang_spec._replace(group=keys))
    second = first._replace(gang=name, labels={**first.labels, "app": name}, owner=f"Job/{name}")
    return workload._replace(template=first), workload._replace(template=second)


def random_budget(rng, app, namespace="ns"):
    selector = (Requirement("app", "In", (app,)),)
    return DisruptionBudget(namespace, app, selector, allowed=rng.choice([0, 1, 2]))


def selecting(**labels):
    return Placement(tuple(Requirement(key, "In", (value,)) for key, value in labels.items()))
