"""A quota's place in the tree."""

from quotagate.engine.engine import Engine
from quotagate.engine.model.objects import MAX_DEPTH, RESERVED_QUOTAS


def path_of(engine: Engine, name: str) -> tuple[str, ...]:
    """From the top down, ending in the quota itself."""
    path, spec = [name], engine.quotas.get(name)
    while spec and spec.parent and spec.parent not in path and len(path) <= MAX_DEPTH:
        if spec.name in RESERVED_QUOTAS or spec.parent not in engine.quotas:
            break
        path.append(spec.parent)
        spec = engine.quotas[spec.parent]
    return tuple(reversed(path))
