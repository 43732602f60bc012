"""What a pod is charged, by resource and by flavor."""

from collections.abc import Iterable

from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amounts


def with_flavors(engine: Engine, charge: Amounts, names: Iterable[str]) -> Amounts:
    """Each of these flavors' keys gets the amount of its resource."""
    flavors = filter(None, map(engine.flavors.get, names))
    return {**charge, **{each.key: charge.get(each.resource, 0) for each in flavors}}
