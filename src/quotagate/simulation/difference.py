"""What a change does that would not have happened anyway."""

from collections.abc import Iterator
from typing import NamedTuple

from quotagate.engine.model.amounts import Amount, Amounts, total
from quotagate.simulation.what_if import Outcome
from quotagate.status.quotas import QuotaStatus, naming_its_flavors
from quotagate.status.tree import QuotaTree


class Bounds(NamedTuple):
    min: Amount
    max: Amount
    runtime: Amount


class Move(NamedTuple):
    quota: str
    resource: str
    # None where the quota does not exist, or does not limit the resource.
    before: Bounds | None
    after: Bounds | None


def moves(before: QuotaTree, after: QuotaTree) -> Iterator[Move]:
    for name in sorted({*before.quotas, *after.quotas}):
        both = [tree.quotas.get(name) for tree in (before, after)]
        # A flavor that it only borrows has a runtime too.
        asked = total(each.request for each in both if each)
        old, new = (_bounds(each, asked) if each else {} for each in both)
        for resource in sorted({*old, *new}):
            if old.get(resource) != new.get(resource):
                yield Move(name, resource, old.get(resource), new.get(resource))


def _bounds(status: QuotaStatus, asked: Amounts) -> dict[str, Bounds]:
    spec, runtime = naming_its_flavors(status.spec, asked), status.runtime
    return {r: Bounds(spec.min.get(r, 0), most, runtime.get(r, 0)) for r, most in spec.max.items()}


def beyond(outcome: Outcome, baseline: Outcome) -> Outcome:
    """The pods whose fate in `outcome` is not their fate in `baseline`."""
    started, waiting, gone = ({each.pod.uid for each in fates} for fates in baseline)
    return Outcome(
        [each for each in outcome.start if each.pod.uid not in started],
        [each for each in outcome.wait if each.pod.uid not in waiting],
        [each for each in outcome.go if each.pod.uid not in gone],
    )
