"""Mins while windows are open: a window's comes first, and its siblings share what is left."""

from collections.abc import Callable, Mapping

from quotagate.common.steps import Steps
from quotagate.engine.model.amounts import NOTHING, Amount, Amounts, add_to
from quotagate.engine.model.fractions import scaled
from quotagate.engine.model.objects import QuotaSpec
from quotagate.policies.families import Families

Mins = dict[str, Amounts]


def changed_mins(
    families: Families,
    wanted: Mapping[str, Amounts],
    capacity: Callable[[str], Amounts],
    flavored: Mapping[str, str],
) -> Steps[Mins]:
    """The mins that windows set or scale. A window gets no more than its parent's min."""
    mins: Mins = {}
    nothing: Amounts = NOTHING
    pending = [(key, capacity(key[1]), nothing) for key in families if key[0] is None]
    while pending:
        key, room, changed_above = pending.pop()
        yield from _divide(families[key], room, changed_above, wanted, mins)
        for spec in families[key]:
            if flavored and spec.name in mins:
                mins[spec.name] = _with_flavors(
                    spec, mins[spec.name], wanted.get(spec.name, NOTHING), flavored
                )
            if (spec.name, "") in families:
                changed = mins.get(spec.name, NOTHING)
                pending.append(((spec.name, ""), {**spec.min, **changed}, changed))
            yield
    return mins


def _divide(
    family: list[QuotaSpec],
    room: Amounts,
    changed_above: Amounts,
    wanted: Mapping[str, Amounts],
    mins: Mins,
) -> Steps[None]:
    first: dict[str, Amount] = {}
    rest: dict[str, Amount] = {}
    for spec in family:
        window = wanted.get(spec.name, NOTHING)
        add_to(first, window)
        add_to(rest, {name: n for name, n in spec.min.items() if name not in window})
        yield
    if not (resources := first.keys() | changed_above.keys()):
        return
    for spec in family:
        window, changed = wanted.get(spec.name, NOTHING), {}
        for name in resources:
            whole, taken = max(room.get(name, 0), 0), first.get(name, 0)
            left = max(whole - taken, 0)
            if name in window:
                changed[name] = scaled(window[name], min(whole, taken), taken or 1)
            elif spec.min.get(name) and rest[name] > left:
                changed[name] = scaled(spec.min[name], left, rest[name])
        if changed:
            mins[spec.name] = changed
        yield


def _with_flavors(
    spec: QuotaSpec, changed: Amounts, window: Amounts, flavored: Mapping[str, str]
) -> Amounts:
    """A flavor's min covers the plain resource too, so it shrinks with that."""
    mins, result = {**spec.min, **changed}, dict(changed)
    for resource in changed.keys() & set(flavored.values()):
        keys = [key for key in mins if flavored.get(key) == resource and key not in window]
        if changed[resource] < (whole := sum(mins[key] for key in keys)):
            result |= {key: scaled(mins[key], changed[resource], whole) for key in keys}
    return result
