"""A bound on starvation: a stream of small pods does not keep a large one out for long."""

from tests.engine.simulation import makers, users

# Each small pod runs this long, and two overlap.
_LIFE = 240


def check(world):
    """For a cluster in which nobody else waits."""
    rng, plain = world.rng, world.plain()
    teams = [name for name in world.teams if name in plain.quotas]
    if not teams:
        return
    quota = rng.choice(teams)
    pods = [users.as_created(world, makers.plain_pod("large", quota, gpu=n)) for n in (6, 4, 3, 2)]
    large = next((pod for pod in pods if _could_start(plain, pod, ())), None)
    if large is None:
        return
    stream = rng.choice([quota, rng.choice(teams)])
    world.had_a_plan = set()
    for step in range(int(world.policy.hold_after + 2 * _LIFE) // (_LIFE // 2) + 2):
        if (ended := f"small{step - 2}") in world.workloads:
            users.cancel(world, ended, succeeds=True)
        if step == 1:
            world.workloads["large"] = makers.Workload(large, 1)
            world.calm(1)
        small = users.as_created(world, makers.plain_pod(f"small{step}", stream, gpu=1))
        world.workloads[f"small{step}"] = makers.Workload(small, 1)
        world.calm(_LIFE // 2)
        evicted = (eviction.pod for eviction in world.judge.evictions)
        if any(p.node and p.labels["app"] == "large" for p in (*world.pods_of("large"), *evicted)):
            world.judge.seen["large pods that got past small ones"] += 1
            return
    plain = world.plain()
    # A hold binds its own queue, and other quotas only where they borrow.
    flavor_mins = (plain.floor(stream, r) for r in plain.resources if r not in makers.RESOURCES)
    has_a_flavor_min = any(flavor_mins)
    is_bound = stream == quota or not (plain.runtime[stream, "gpu"] or has_a_flavor_min)
    passers = [pod for pod in plain.admitted if pod.labels["app"].startswith("small")]
    for waiting in world.pods_of("large"):
        if any(p.node is None and not p.name.startswith(("small", "large")) for p in plain.pods):
            # Somebody else waits after all, and may have the hold.
            return
        if plain.is_admitted(waiting):
            world.judge.seen["excused: small pods pass one that was released for a new node"] += 1
        elif waiting in (*plain.held, *plain.pledged):
            world.judge.seen["large pods that have a plan"] += 1
        elif has_a_flavor_min and "large" in world.had_a_plan:
            world.judge.seen["excused: small pods within a flavor's min cancel its plans"] += 1
        elif all(plain.is_barred([waiting], each) for each in plain.flavors_for([waiting])):
            world.judge.seen["excused: small pods keep it at a policy's limit"] += 1
        elif is_bound:
            assert not _could_start(plain, waiting, passers), "small pods starve a large one"


def _could_start(plain, pod, gone):
    books = plain.without(gone)
    may_start = books.policy.lends_leftovers or books.within_share([pod])
    flavors = (each for each in books.flavors_for([pod]) if not books.is_barred([pod], each))
    return may_start and any(books.has_room([pod], flavor) for flavor in flavors)
