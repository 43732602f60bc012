"""What the stores of one ClusterState share."""

from collections.abc import Callable

from quotagate.engine.engine import Engine
from quotagate.engine.model.policy import Policy
from quotagate.workloads.reader import WorkloadReader


class EngineHolder:
    """Read `engine` afresh after every await: a restart replaces it."""

    def __init__(self, policy: Policy, reader: WorkloadReader, now: Callable[[], float]) -> None:
        self.engine = Engine(policy)
        self.reader = reader
        self.now = now
