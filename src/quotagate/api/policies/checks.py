"""What can be wrong with a QuotaPolicy that is well formed."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from quotagate.api.quotas.quota import Problem
from quotagate.common.errors import did_you_mean
from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amounts, format_amount
from quotagate.engine.model.objects import RESERVED_QUOTAS, Flavor, QuotaSpec
from quotagate.engine.model.wording import instant
from quotagate.policies.model import QuotaPolicy, Window
from quotagate.policies.rulings import up_to_max
from quotagate.policies.windows import covers, first_overlap

MALFORMED = "policy-malformed"
OVERLAP = "policy-windows-overlap"

FindQuota = Callable[[str], QuotaSpec | None]
FindWindows = Callable[[QuotaSpec], Sequence[Window]]


def problem(rule: str, name: str, message: str) -> Problem:
    return Problem(rule, name, message, "policy")


def overlaps(policy: QuotaPolicy, now: float) -> list[Problem]:
    """It looks a year ahead, which takes some milliseconds for each schedule."""
    if not (found := first_overlap(policy.windows, now)):
        return []
    first, second = (f"spec.windows[{number}]" for number in found[:2])
    message = f"{first} and {second} are both open at {instant(found.at)}"
    if first == second:
        message = f"{first} opens again at {instant(found.at)}, before its duration has passed"
    return [problem(OVERLAP, policy.name, message)]


def conflicts(
    policy: QuotaPolicy,
    find: FindQuota,
    windows_of: FindWindows,
    now: float,
    flavors: Iterable[Flavor] = (),
) -> list[Problem]:
    """With the quotas and the parent's policy, which may be applied later."""
    spec = find(policy.name)
    if policy.name in RESERVED_QUOTAS:
        cause = "metadata.name: a reserved quota takes no policy"
    elif spec is None:
        cause = "metadata.name: no ElasticQuota has this name, so it has no effect"
    elif spec.namespace != policy.namespace:
        where = f"its ElasticQuota is in namespace {spec.namespace}"
        cause = f"metadata.namespace: {where}, so it has no effect here"
    else:
        parent = find(spec.parent) if spec.parent else None
        above = windows_of(parent) if parent else ()
        oversized = _oversized_windows(policy, spec, parent, above, now, flavors)
        return [*_unknown_resources(policy, spec), *oversized]
    return [problem("policy-no-quota", policy.name, cause)]


def _unknown_resources(policy: QuotaPolicy, spec: QuotaSpec) -> Iterator[Problem]:
    fields: dict[str, Amounts] = {
        "lendingLimit": policy.lending_limit,
        "members.max": policy.member_max,
        "budget.hours": policy.budget.limits if policy.budget else {},
        **{f"windows[{number}].min": each.min for number, each in enumerate(policy.windows)},
    }
    for field, amounts in fields.items():
        for name in amounts:
            if name not in spec.max and not name.startswith(FLAVOR_PREFIX):
                cause = f"the quota's max does not name {name}{did_you_mean(name, spec.max)}"
                yield problem("policy-unknown-resource", policy.name, f"spec.{field}: {cause}")


def _oversized_windows(
    policy: QuotaPolicy,
    spec: QuotaSpec,
    parent: QuotaSpec | None,
    above: Sequence[Window],
    now: float,
    flavors: Iterable[Flavor],
) -> Iterator[Problem]:
    flavored = {each.key: each.resource for each in flavors} if policy.windows else {}
    for number, window in enumerate(policy.windows):
        of_parent = dict(parent.min if parent else {})
        for each in above:
            of_parent |= each.min if covers(each, window, now) else {}
        usable = up_to_max(window.min, spec, flavored)
        for name, amount in window.min.items():
            bounds = {"the quota's max": usable[name]}
            if parent:
                bounds[f"the min of its parent {parent.name}"] = of_parent.get(name, 0)
            title, most = min(bounds.items(), key=lambda bound: bound[1])
            if amount > most:
                yield problem(
                    "policy-window-too-large",
                    policy.name,
                    f"spec.windows[{number}].min: {name}={format_amount(name, amount)} is above "
                    f"{title}, so it gets only {format_amount(name, most)}",
                )
