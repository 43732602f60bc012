"""Runtime: how siblings divide what their parent has."""

from operator import attrgetter
from typing import cast

from quotagate.engine.cache.accounts import Account, Tie
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.fractions import Fractional, scaled, thousandths


def runtime(account: Account) -> Amount:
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


def runtime_if_asking(account: Account, more: Amount) -> Amount:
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


def floor(account: Account) -> Amount:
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


def starting_min(account: Account) -> Amount:
    """The min from which its runtime is worked out. Koordinator calls it `autoScaleMin`."""
    parent = account.parent
    return account.min if parent is None else scaled_min(account, parent, runtime(parent))


def scaled_min(account: Account, parent: Account, total: Amount) -> Amount:
    if not (parent.scales_mins and total < parent.children_min and account.min):
        return account.min
    mins = parent.mins_by_priority
    left = total - sum(amount for priority, amount in mins.items() if priority > account.priority)
    return min(scaled(max(left, 0), account.min, mins[account.priority]), account.min)


def _starting_runtime(account: Account, parent: Account, total: Amount) -> Amount:
    return max(min(scaled_min(account, parent, total), account.want), account.guaranteed)


def _divide(parent: Account, total: Amount, tie: Tie | None = None) -> dict[Account, Amount]:
    runtimes, hungry = {}, []
    room, mins = max(total, 0), parent.children_min
    is_scaled = parent.scales_mins and room < mins
    by_priority = is_scaled and len(parent.mins_by_priority) > 1
    for child in parent.children:
        # `_starting_runtime`, without its three calls for each of many siblings.
        start, want = scaled(room, child.min, mins) if is_scaled else child.min, child.want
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


def _note_tie(tie: Tie, hungry: list[Account], pool: Amount, gains: list[Amount]) -> None:
    weights = _whole_numbers([child.weight for child in hungry])
    whole = sum(weights)
    rounded_up: dict[int, list[Account]] = {}
    rounded_down: dict[int, list[Account]] = {}
    for child, weight, gain in zip(hungry, weights, gains, strict=True):
        exact, remainder = divmod(int(pool) * weight, whole)
        (rounded_up if gain > exact else rounded_down).setdefault(remainder, []).append(child)
    for remainder in rounded_up.keys() & rounded_down.keys():
        tie.winners.update(rounded_up[remainder])
        tie.losers.update(rounded_down[remainder])


def _split(pool: Amount, by: list[Amount]) -> list[Amount]:
    """Divide whole units by weight. What rounding leaves goes to the largest remainders."""
    weights, units = _whole_numbers(by), int(pool)
    whole = sum(weights)
    parts = [units * weight for weight in weights]
    gains: list[Amount] = [part // whole for part in parts]
    if left := pool - sum(gains):
        remainders = [part % whole for part in parts]
        for index in sorted(range(len(weights)), key=remainders.__getitem__, reverse=True):
            gains[index] += (gain := 1 if left > 1 else left)
            if not (left := left - gain):
                break
    return gains


def _whole_numbers(weights: list[Amount]) -> list[int]:
    """In the same proportions. A weight follows a max, which may be part of a card."""
    is_whole = Fractional not in map(type, weights)
    return cast("list[int]", weights) if is_whole else list(map(thousandths, weights))
