"""What a change does that would not have happened anyway."""

from collections.abc import Iterator
from typing import NamedTuple

from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amounts, total
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.planning.playthrough import Outcome
from quotagate.status.quotas import naming_its_flavors


class Bounds(NamedTuple):
    min: int
    max: int
    runtime: int


class Move(NamedTuple):
    quota: str
    resource: str
    # None where the quota does not exist, or does not limit the resource.
    before: Bounds | None
    after: Bounds | None


def moves(before: Engine, after: Engine) -> Iterator[Move]:
    for name in sorted({*before.quotas, *after.quotas}.difference(RESERVED_QUOTAS)):
        # A flavor that it only borrows has a runtime too.
        asked = total(each.figures(name).request for each in (before, after) if name in each.quotas)
        old, new = _bounds(before, name, asked), _bounds(after, name, asked)
        for resource in sorted({*old, *new}):
            if old.get(resource) != new.get(resource):
                yield Move(name, resource, old.get(resource), new.get(resource))


def _bounds(engine: Engine, name: str, asked: Amounts) -> dict[str, Bounds]:
    if name not in engine.quotas:
        return {}
    spec, runtime = naming_its_flavors(engine.quotas[name], asked), engine.figures(name).runtime
    return {r: Bounds(spec.min.get(r, 0), most, runtime.get(r, 0)) for r, most in spec.max.items()}


def beyond(outcome: Outcome, baseline: Outcome) -> Outcome:
    """The pods whose fate in `outcome` is not their fate in `baseline`."""
    started, waiting, gone = ({each.pod.uid for each in fates} for fates in baseline)
    return Outcome(
        [each for each in outcome.start if each.pod.uid not in started],
        [each for each in outcome.wait if each.pod.uid not in waiting],
        [each for each in outcome.go if each.pod.uid not in gone],
    )
