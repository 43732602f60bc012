"""Mins and maxes from a trace: a quota is guaranteed its mean demand, and may reach its peak."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from quotagate.common.errors import InputError, quoted
from quotagate.common.names import NAME
from quotagate.common.units import round_up, whole_unit
from quotagate.engine.model.amounts import Amount, Amounts, total
from quotagate.engine.model.fractions import from_thousandths, thousandths
from quotagate.engine.model.objects import RESERVED_QUOTAS, Flavor, QuotaSpec
from quotagate.policies.families import ancestry
from quotagate.simulation.trace.demand import mean, peak
from quotagate.simulation.trace.rows import Row, Trace


def flat_quotas(trace: Trace) -> list[QuotaSpec]:
    """One for each name in the trace, with bounds yet to be proposed."""
    first_rows = {row.quota: row for row in reversed(trace.rows)}
    for name, row in first_rows.items():
        if not NAME.fullmatch(name):
            raise InputError(
                f"line {row.line}: {quoted(name)} cannot be a quota's name: "
                "use at most 63 lower-case letters, digits, dashes and dots"
            )
    limits = dict.fromkeys(trace.resources, 0)
    names = sorted(first_rows.keys() - set(RESERVED_QUOTAS))
    return [QuotaSpec(name, max=limits, namespace="default") for name in names]


def propose(
    trace: Trace, quotas: Sequence[QuotaSpec], capacity: Amounts, flavors: Sequence[Flavor] = ()
) -> list[QuotaSpec]:
    """The same tree. Quotas and resources that the trace says nothing of keep their bounds."""
    specs = {spec.name: spec for spec in quotas}
    rows_under: dict[str, list[Row]] = defaultdict(list)
    own_rows: dict[str, list[Row]] = defaultdict(list)
    for row in trace.rows:
        own_rows[row.quota].append(row)
    for name in own_rows.keys() & specs.keys():
        for spec in ancestry(name, specs.get):
            rows_under[spec.name] += own_rows[name]
    mins = _own_mins(trace, specs, own_rows, capacity)
    children_mins: dict[str | None, list[Amounts]] = defaultdict(list)
    proposed = {}
    for spec in sorted(quotas, key=lambda spec: -len(list(ancestry(spec.name, specs.get)))):
        if spec.name in rows_under and _is_ours_to_size(spec):
            floor = total([mins.get(spec.name, {}), *children_mins[spec.name]])
            peaks = peak(rows_under[spec.name], spec.max.keys() & set(trace.resources))
            sized = {r: floor.get(r, 0) for r in peaks}
            spec = spec._replace(
                min={**spec.min, **sized, **_flavor_mins(spec, sized, floor, flavors)},
                max={**spec.max, **{r: max(round_up(r, peaks[r]), floor.get(r, 0)) for r in peaks}},
            )
        proposed[spec.name] = spec
        children_mins[spec.parent].append(spec.min)
    return [proposed[name] for name in specs]


def _flavor_mins(
    spec: QuotaSpec, sized: Amounts, below: Amounts, flavors: Sequence[Flavor]
) -> dict[str, Amount]:
    """A parent's are its children's. A leaf's shrink in proportion, to fit in its new min."""
    mins = {}
    for resource, room in sized.items():
        keys = [f.key for f in flavors if f.resource == resource and f.key in spec.min]
        asked = max(sum(spec.min[key] for key in keys), room, 1)
        for key in keys:
            mins[key] = below.get(key, 0) if spec.is_parent else spec.min[key] * room // asked
    return mins


def _is_ours_to_size(spec: QuotaSpec) -> bool:
    return spec.name not in RESERVED_QUOTAS and spec.pool_capacity is None


def _own_mins(
    trace: Trace, specs: Mapping[str, QuotaSpec], rows: Mapping[str, list[Row]], capacity: Amounts
) -> dict[str, dict[str, Amount]]:
    """Mean demands, shrunk in proportion where the capacity could not honour them all."""
    first, last = trace.span
    idle = total(s.min for s in specs.values() if not s.is_parent and s.name not in rows)
    mins: dict[str, dict[str, Amount]] = {name: {} for name in rows if name in specs}
    for resource in trace.resources:
        wanted = {n: round_up(resource, mean(rows[n], resource, last - first)) for n in mins}
        asked, unit = sum(wanted.values()), whole_unit(resource)
        has_parts = any(isinstance(row.requests.get(resource), float) for row in trace.rows)
        room = max(capacity[resource] - idle.get(resource, 0), 0)
        for name, amount in wanted.items():
            shrunk = amount * room // (asked or 1) // unit * unit
            if has_parts:
                shrunk = from_thousandths(thousandths(amount * room) // (asked or 1))
            mins[name][resource] = shrunk if asked > room else amount
    return mins
