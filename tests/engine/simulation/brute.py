"""Sets of victims by brute force: those that must be found, and those that may be chosen."""

from collections import Counter
from itertools import combinations

from quotagate.engine.model.objects import Stage
from tests.engine.simulation.makers import RESOURCES


def pieces(plain, victims):
    """The victims as they would come back, or None if they leave a gang in tatters."""
    found = []
    for pod in victims:
        gangs = plain.gangs_with(pod) if pod.gang else []
        live = [p for p in plain.admitted if p.gang in gangs and p.grace_ends is None]
        staying = [p for p in live if p not in victims]
        peers = sum((p.gang, p.role) == (pod.gang, pod.role) for p in staying)
        if pod not in live or (not pod.leader and peers >= _minimum_of_role(pod)):
            found.append([pod])
        elif staying:
            return None
        elif live not in found:
            found.append(live)
    return found


def _minimum_of_role(pod):
    roles = {role.name: role.minimum for role in pod.gang_spec.roles}
    return roles.get(pod.role, pod.gang_spec.min_members)


def core_of(piece):
    """The part of a whole gang that would come back as one."""
    core, seen = [], Counter()
    for pod in piece:
        seen[pod.gang, pod.role] += 1
        if len(piece) == 1 or seen[pod.gang, pod.role] <= _minimum_of_role(pod):
            core.append(pod)
    return core


def within_budgets(plain, victims):
    running = [p for p in victims if p.stage is Stage.RUNNING and p.grace_ends is None]
    apps = Counter(pod.labels["app"] for pod in running)
    return all(apps[budget.name] <= budget.allowed for budget in plain.budgets)


def is_above(plain, owner, piece, left, resource, bound):
    """Whether, with the other victims gone, it is above the bound at each level of its own."""
    amount = plain.sums(core_of(piece))[piece[0].quota, resource]
    levels = [n for n in plain.paths[piece[0].quota] if n not in plain.paths[owner.quota]]
    return amount and all(left[n, resource] + amount > bound(n, resource) for n in levels)


def must_allow(plain, unit, flavor, victims, seating):
    """Whether an owner that is within its share, or a flavor's min, is owed these evictions."""
    parts = pieces(plain, victims)
    for_devices = plain.has_devices_within_min(unit, flavor)
    has_deadline = plain.policy.reclaim_deadline and (for_devices or plain.within_min(unit))
    if parts is None or not (has_deadline or within_budgets(plain, victims)):
        return False
    on_nodes = set().union(*plain.nodes_lack(unit, seating).values())
    lacking = {r if r in RESOURCES else "gpu" for r in plain.levels_lack(unit, flavor) | on_nodes}
    lacking &= set(plain.resources)
    left, owner = plain.taken - plain.sums([*victims, *plain.may_give_way]), unit[0]
    by_flavor = "gpu" in lacking and plain.within_flavor_min(unit, flavor)
    bounds = [plain.minimum] * plain.within_min(unit)
    if plain.within_min(unit) or (plain.within_share(unit) and plain.policy.reclaim == "share"):
        bounds.append(lambda name, r: max(plain.runtime[name, r], plain.floor(name, r)))

    def owes(piece):
        # Cores do not block devices, unless a min covers them.
        holds_no_gpu = not any(pod.charge["gpu"] for pod in piece)
        if for_devices and holds_no_gpu and "cpu" in on_nodes:
            is_limited = "cpu" in plain.resources
            if not is_limited or is_above(plain, owner, piece, left, "cpu", plain.minimum):
                return True
        keys = {key for pod in core_of(piece) for key in plain.charge(pod) if key not in RESOURCES}
        above = {key for key in keys if is_above(plain, owner, piece, left, key, plain.floor)}
        if by_flavor and above & plain.asks(unit, flavor).keys():
            return True
        resources = lacking - {"gpu"} if keys - above else lacking
        return any(is_above(plain, owner, piece, left, r, b) for r in resources for b in bounds)

    return all(map(owes, parts))


def would_be_taken(plain, seating, victims, rivals):
    """Whether one of these released pods could land in the room that is cleared."""
    gone = [*victims, *plain.held]
    return any(
        rival.placement.allows(node.name, node.labels, node.taints)
        and not plain.nodes_lack([rival], [node.name], gone)
        for rival in rivals
        if rival not in victims
        for node in map(plain.nodes.get, seating)
    )


def owed_set(plain, unit, may_go, rivals=()):
    """The smallest set of victims that would make room and that the owner is owed, if any."""
    pods = [pod for pod in plain.admitted if pod.quota not in (None, unit[0].quota)]
    pods = [pod for pod in pods if pod.preemptible and pod.grace_ends is None and may_go(pod)]
    for flavor in plain.flavors_for(unit):
        if plain.is_barred(unit, flavor) or not plain.has_room(unit, flavor, pods):
            continue
        # A pod that owes nothing while the others stay owes nothing with some of them gone.
        owing = [pod for pod in pods if _could_owe(plain, pod)]
        for size in range(1, len(owing) + 1) if plain.has_room(unit, flavor, owing) else ():
            for victims in combinations(owing, size):
                if pieces(plain, victims) is None or plain.levels_lack(unit, flavor, victims):
                    continue
                for seating in plain.seatings(unit, flavor, victims):
                    is_safe = not would_be_taken(plain, seating, victims, rivals)
                    if is_safe and must_allow(plain, unit, flavor, victims, seating):
                        return victims
    return None


def _could_owe(plain, pod):
    return not pod.charge["gpu"] or any(
        plain.taken[pod.quota, r] > min(plain.floor(pod.quota, r), plain.runtime[pod.quota, r])
        for r, amount in plain.charge(pod).items()
        if amount and r in plain.resources
    )


def sparable(plain, unit, flavor, victims, leaving=()):
    """The victims, or whole gangs of them, without whom there would be room all the same."""
    return [
        piece
        for piece in pieces(plain, victims)
        if plain.has_room(unit, flavor, [*leaving, *(pod for pod in victims if pod not in piece)])
    ]
