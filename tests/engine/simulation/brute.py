"""Sets of victims by brute force: those that must be found, and those that may be chosen."""

from collections import Counter, defaultdict
from itertools import product

from quotagate.engine.model.objects import Stage
from tests.engine.simulation import scheduler
from tests.engine.simulation.makers import RESOURCES

_ALL_TRIED = 2
# Sets, smallest first. Only a cluster of a dozen different borrowers has more.
_MOST_TRIED = 512


def pieces(plain, victims):
    """The victims as they would come back, or None if they leave a gang in tatters."""
    found = []
    for pod in victims:
        live = _with_all_that_need_it(plain, pod, victims)
        if any(other not in victims for other in live):
            return None
        if live not in found:
            found.append(live)
    return found


def _with_all_that_need_it(plain, pod, victims):
    running = [other for other in plain.admitted if other.grace_ends is None]
    if pod not in running:
        return [pod]
    if pod.shared_claims:
        users = [other for other in running if other.shared_claims == pod.shared_claims]
        frees_it = any(plain.bears_its_claim(other) for other in users if other in victims)
        return sorted(users, key=plain.bears_its_claim, reverse=True) if frees_it else [pod]
    if pod.gang is None:
        return [pod]
    live = [other for other in running if other.gang in plain.gangs_with(pod)]
    peers = sum((p.gang, p.role) == (pod.gang, pod.role) for p in live if p not in victims)
    return [pod] if not pod.leader and peers >= _minimum_of_role(pod) else live


def _minimum_of_role(pod):
    roles = {role.name: role.minimum for role in pod.gang_spec.roles}
    return roles.get(pod.role, pod.gang_spec.min_members)


def core_of(piece):
    """The part of a whole gang, or of a claim's users, that would come back as one."""
    if piece[0].gang is None:
        return piece[:1]
    core, seen = [], Counter()
    for pod in piece:
        seen[pod.gang, pod.role] += 1
        if len(piece) == 1 or seen[pod.gang, pod.role] <= _minimum_of_role(pod):
            core.append(pod)
    return core


def within_budgets(plain, victims, budgets=None):
    running = [p for p in victims if p.stage is Stage.RUNNING and p.grace_ends is None]
    apps = Counter(pod.labels["app"] for pod in running)
    budgets = plain.budgets if budgets is None else budgets
    return all(apps[budget.name] <= budget.allowed for budget in budgets)


def is_above(plain, quota, piece, left, resource, bound):
    """Whether, with the other victims gone, it is above the bound at each level that is not
    also that quota's."""
    amount = plain.sums(core_of(piece))[piece[0].quota, resource]
    levels = [n for n in plain.path(piece[0].quota) if n not in plain.path(quota)]
    back = left + Counter({(n, resource): amount for n in plain.path(piece[0].quota)})
    return amount and all(plain.claimed(n, resource, back) > bound(n, resource) for n in levels)


def must_allow(plain, unit, flavor, victims, seating):
    """Whether a workload that is within its share, or a flavor's min, is owed these evictions."""
    parts, quota = pieces(plain, victims), unit[0].quota
    for_devices = plain.has_devices_within_min(unit, flavor)
    has_deadline = plain.policy.reclaim_deadline and (for_devices or plain.within_min(unit))
    kept = [p for p in victims if not has_deadline or plain.setting(p.quota, "keep_budgets")]
    if plain.is_out_of_bounds(unit, seating):
        return False
    if parts is None or (kept and not within_budgets(plain, [*kept, *plain.planned])):
        return False
    on_nodes = set().union(*plain.nodes_lack(unit, seating).values())
    lacking = {r if r in RESOURCES else "gpu" for r in plain.levels_lack(unit, flavor) | on_nodes}
    lacking &= plain.asks(unit).keys()
    by_flavor = "gpu" in lacking and plain.within_flavor_min(unit, flavor)
    bounds = [plain.minimum] * plain.within_min(unit)
    if plain.within_min(unit) or (plain.within_share(unit) and plain.policy.reclaim == "share"):
        bounds.append(lambda name, r: plain.share(name, r) + _is_a_tie(plain, unit, name, r))

    def owes(piece):
        # Held room may never be used, and a pod that has long had no node uses none.
        others = [*victims, *plain.planned, *plain.overdue]
        left = plain.used - plain.sums({pod.uid: pod for pod in others}.values())

        def above(resource, bound):
            return is_above(plain, quota, piece, left, resource, bound)

        if bounds and any(plain.trespasses(pod, quota) for pod in piece):
            return True
        if plain.root_of(piece[0].quota) != plain.root_of(quota) and not on_nodes:
            return False
        # Cores do not block devices, unless a min covers them.
        if for_devices and not any(map(plain.gpus, piece)) and "cpu" in on_nodes:  # noqa: SIM102
            if "cpu" not in plain.resources or above("cpu", plain.minimum):
                return True
        keys = {key for pod in core_of(piece) for key in plain.charge(pod) if key not in RESOURCES}
        borrowed = {key for key in keys & set(plain.resources) if above(key, plain.floor)}
        if by_flavor and borrowed & plain.asks(unit, flavor).keys():
            return True
        resources = lacking - {"gpu"} if keys - borrowed else lacking
        return any(above(resource, bound) for resource in resources for bound in bounds)

    return all(map(owes, parts))


def _is_a_tie(plain, unit, name, resource):
    winners, losers = plain.ties[plain.parent[name], resource]
    asked = plain.asks(unit).get(resource, 0)
    return name in losers and any(
        plain.taken[level, resource] + asked >= plain.runtime[level, resource]
        for level in winners.intersection(plain.path(unit[0].quota))
    )


def could_take(plain, rival, seating, victims):
    """Whether this released pod could land in the room that is cleared."""
    gone = [*victims, *plain.held, *plain.pledged]
    return any(
        scheduler.selects(rival, node) and not plain.nodes_lack([rival], [node.name], gone)
        for node in map(plain.nodes.get, seating)
    )


def owed_set(plain, unit, may_go):
    """The smallest set of victims that would make room and that the workload is owed, if any."""
    pods = [p for p in plain.admitted if plain.path(p.quota) and p.quota != unit[0].quota]
    pods = [pod for pod in pods if pod.preemptible and not plain.is_leaving(pod) and may_go(pod)]
    # A pod that owes nothing while the others stay owes nothing with some of them gone.
    owing = [pod for pod in pods if _could_owe(plain, unit, pod)]
    for flavor in plain.flavors_for(unit):
        if plain.is_barred(unit, flavor) or not _could_have_room(plain, unit, flavor, owing):
            continue
        # It lacks only what it lacks at its best: on nodes that have room, if there are any.
        free = list(plain.seatings(unit, flavor))
        sufficient = []
        for victims in _sets_of(plain, owing):
            if any(each.issubset(p.uid for p in victims) for each in sufficient):
                # They would make room and are not owed, so more of them are not tried.
                continue
            if plain.levels_lack(unit, flavor, victims) or pieces(plain, victims) is None:
                continue
            seatings = [s for s in plain.seatings(unit, flavor, victims) if not free or s in free]
            if any(must_allow(plain, unit, flavor, victims, seating) for seating in seatings):
                return victims
            if seatings and len(victims) > _ALL_TRIED:
                sufficient.append({pod.uid for pod in victims})
    return None


def _sets_of(plain, pods):
    """Smallest first. Of pods that are alike and on one node, only the number matters."""
    alike = defaultdict(list)
    for pod in pods:
        alike[pod.labels["app"], pod.node, pod.leader, plain.bears_its_claim(pod)].append(pod)
    choices = ([group[:count] for count in range(len(group) + 1)] for group in alike.values())
    return sorted((sum(parts, []) for parts in product(*choices)), key=len)[1:_MOST_TRIED]  # noqa: RUF017


def _could_have_room(plain, unit, flavor, gone):
    """With all of those gone but the pods that it is attracted to, which may or may not go."""
    peers = unit[0].placement.peers
    if peers and peers.affinity:
        unit = [pod._replace(placement=pod.placement._replace(peers=None)) for pod in unit]
        term, pods = peers.affinity[0], (*unit, *(pod for pod, _ in plain.on_nodes))
        if not any(term.has(pod.namespace, pod.labels) for pod in pods):
            return False
    return plain.has_room(unit, flavor, gone)


def _could_owe(plain, unit, pod):
    if not plain.gpus(pod) or plain.trespasses(pod, unit[0].quota):
        return True
    return any(
        plain.used[pod.quota, r] > min(plain.floor(pod.quota, r), plain.runtime[pod.quota, r])
        for r, amount in plain.charge(pod).items()
        if amount and r in plain.resources
    )


def sparable(plain, unit, flavor, victims):
    """The victims, or whole gangs of them, without whom there would be room all the same."""
    return [
        piece
        for piece in pieces(plain, victims) or ([pod] for pod in victims)
        if plain.has_room(unit, flavor, [pod for pod in victims if pod not in piece])
    ]
