"""Runtime: how siblings divide what their parent has."""

from operator import attrgetter

from quotagate.engine.cache.accounts import Account, Tie


def runtime(account: Account) -> int:
    """The account's share. Costs its depth, unless its siblings want more than there is."""
    parent = account.parent
    if parent is None:
        return account.limit
    total = parent.max - parent.outside if parent.parent is None else runtime(parent)
    if parent.division is not None and parent.division[0] == total:
        return parent.division[1][account]
    if parent.children_want <= total and account.weight:
        return max(account.want, account.guaranteed)
    start = _starting_runtime(account, parent, total)
    if start >= account.want or not account.weight:
        return start
    parent.division = (total, _divide(parent, total))
    return parent.division[1][account]


def runtime_if_asking(account: Account, more: int) -> int:
    """The share that it would have with more demand. The account is left as it was."""
    account.post("demand", more)
    share = runtime(account)
    account.post("demand", -more)
    return share


def tie_under(account: Account) -> Tie:
    """Among it and its siblings: who gained a unit by name alone, and who missed one so."""
    parent = account.parent
    if parent is None or parent.children_want <= (total := runtime(parent)):
        return Tie(set(), set())
    if parent.tie is None or parent.tie[0] != (total, parent.shifts):
        parent.tie = ((total, parent.shifts), tie := Tie(set(), set()))
        _divide(parent, total, tie)
    return parent.tie[1]


def floor(account: Account) -> int:
    """The account's guarantee: its min, scaled down only if the room for all mins is not there.

    A parent's runtime is small while its children are idle, but it could claim its own floor.
    """
    parent = account.parent
    if parent is None or not account.min:
        return account.min
    if parent.parent is None:
        return scaled_min(account, parent, parent.limit)
    room = min(floor(parent), parent.max)
    if room < parent.children_min:
        room = max(room, runtime(parent))
    return scaled_min(account, parent, room)


def starting_min(account: Account) -> int:
    """The min from which its runtime is worked out. Koordinator calls it `autoScaleMin`."""
    parent = account.parent
    return account.min if parent is None else scaled_min(account, parent, runtime(parent))


def scaled_min(account: Account, parent: Account, total: int) -> int:
    if not (parent.scales_mins and total < parent.children_min and account.min):
        return account.min
    mins = parent.mins_by_priority
    left = total - sum(amount for priority, amount in mins.items() if priority > account.priority)
    return min(max(left, 0) * account.min // mins[account.priority], account.min)


def _starting_runtime(account: Account, parent: Account, total: int) -> int:
    return max(min(scaled_min(account, parent, total), account.want), account.guaranteed)


def _divide(parent: Account, total: int, tie: Tie | None = None) -> dict[Account, int]:
    runtimes, hungry = {}, []
    scaled, mins = max(total, 0), parent.children_min
    is_scaled = parent.scales_mins and scaled < mins
    by_priority = is_scaled and len(parent.mins_by_priority) > 1
    for child in parent.children:
        # `_starting_runtime`, without its three calls for each of many siblings.
        start, want = scaled * child.min // mins if is_scaled else child.min, child.want
        if by_priority:
            start = scaled_min(child, parent, total)
        if start >= want:
            start = want
        elif child.weight and want > child.guaranteed:
            hungry.append(child)
        runtimes[child] = start if start > child.guaranteed else child.guaranteed
    pool = total - sum(runtimes.values())
    # Later sorts are stable, so this order breaks their ties.
    hungry.sort(key=attrgetter("quota"))
    while pool > 0 and hungry:
        gains = _split(pool, [child.weight for child in hungry])
        if tie is not None:
            _note_tie(tie, hungry, pool, gains)
        pool = 0
        still_hungry = []
        for child, gain in zip(hungry, gains, strict=True):
            if (share := runtimes[child] + gain) < child.want:
                runtimes[child] = share
                still_hungry.append(child)
            else:
                runtimes[child] = child.want
                pool += share - child.want
        hungry = still_hungry
    return runtimes


def _note_tie(tie: Tie, hungry: list[Account], pool: int, gains: list[int]) -> None:
    whole = sum(child.weight for child in hungry)
    rounded_up: dict[int, list[Account]] = {}
    rounded_down: dict[int, list[Account]] = {}
    for child, gain in zip(hungry, gains, strict=True):
        exact, remainder = divmod(pool * child.weight, whole)
        (rounded_up if gain > exact else rounded_down).setdefault(remainder, []).append(child)
    for remainder in rounded_up.keys() & rounded_down.keys():
        tie.winners.update(rounded_up[remainder])
        tie.losers.update(rounded_down[remainder])


def _split(pool: int, weights: list[int]) -> list[int]:
    """Divide by weight; the units that rounding leaves go to the largest remainders."""
    whole = sum(weights)
    parts = [pool * weight for weight in weights]
    gains = [part // whole for part in parts]
    if left := pool - sum(gains):
        remainders = [part % whole for part in parts]
        for index in sorted(range(len(weights)), key=remainders.__getitem__, reverse=True)[:left]:
            gains[index] += 1
    return gains
