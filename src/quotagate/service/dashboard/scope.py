"""The part of the cluster that a list is about."""

from typing import NamedTuple

from quotagate.engine.engine import Engine
from quotagate.status.paths import path_of


class Scope(NamedTuple):
    # Only this quota and those below it.
    quota: str = ""
    # In lower case: part of the name of a pod, a workload, a quota or one of its ancestors.
    search: str = ""

    def rest(self, engine: Engine, quota: str) -> str | None:
        """What is left to search a quota's items for. None if none of them is in the scope."""
        path = path_of(engine, quota)
        if self.quota and self.quota not in path:
            return None
        return "" if any(self.search in name.lower() for name in path) else self.search

    def has(self, engine: Engine, quota: str, *names: str | None) -> bool:
        rest = self.rest(engine, quota)
        return rest is not None and any(rest in name.lower() for name in names if name)
