"""Events about flavors that overlap, are missing, or were deleted while in use."""

from collections.abc import Iterator

from quotagate.api.flavors import checks as checks
from quotagate.engine.model.wording import some_of
from quotagate.kube.resources import ELASTIC_QUOTAS, FLAVORS
from quotagate.service.controllers.term import Term
from quotagate.service.controllers.warnings.concerns import Concern, raise_concerns
from quotagate.service.informers.live_state import LiveState

_REASONS = {
    checks.UNKNOWN_FLAVOR: "UnknownFlavor",
    checks.MINS_ABOVE_MIN: "FlavorMinsAboveMin",
    checks.MIN_NOT_IN_PARENT: "FlavorMinNotInParent",
}


async def warn_of_flavors(term: Term) -> None:
    quotas = term.state.quotas

    def quota_concerns(state: LiveState) -> Iterator[Concern]:
        for stored in filter(None, map(quotas.stored, naming_flavors)):
            for problem in state.flavors.problems_of(stored.quota.spec, quotas.index):
                reason, message = _REASONS[problem.rule], problem.message
                yield Concern(message, ELASTIC_QUOTAS, stored.identity, reason, message)

    # Another leader has spoken of those.
    term.state.flavors.deleted_in_use.clear()
    with quotas.matching(lambda quota: checks.flavor_names(quota.spec)) as naming_flavors:
        await raise_concerns(term.state, term.events, [quota_concerns, _overlaps, _deletions])


def _overlaps(state: LiveState) -> Iterator[Concern]:
    flavors = state.flavors.by_name
    nodes = state.engine.nodes if len(flavors) > 1 else []
    for overlap in checks.flavor_overlaps(flavors.values(), nodes):
        for flavor in overlap[:2]:
            subject = state.flavors.identities[flavor.name]
            yield Concern(
                (subject.uid, overlap[:2]), FLAVORS, subject, "FlavorsOverlap", str(overlap)
            )


def _deletions(state: LiveState) -> Iterator[Concern]:
    while state.flavors.deleted_in_use:
        _, (identity, flavor, users) = state.flavors.deleted_in_use.popitem()
        message = (
            f"flavor {flavor.name} was deleted while quotas used it ({some_of(users)}); their pods "
            f"run on and are still charged for {flavor.resource}, and {flavor.key} limits and "
            "guarantees nothing until the Flavor is back"
        )
        yield Concern(identity.uid, FLAVORS, identity, "FlavorDeletedInUse", message)
