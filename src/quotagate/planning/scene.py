"""A cluster at one moment, with the settings that it is run with."""

from dataclasses import dataclass, replace

from quotagate.api.objects import Json
from quotagate.api.quotas.conflicts import settled_specs
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.rules import Census, Rules
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.model.policy import Policy
from quotagate.planning.loading import load_engine
from quotagate.planning.playthrough import Outcome, play_through, without_delays
from quotagate.planning.policies import rulings_of
from quotagate.planning.snapshot import Snapshot
from quotagate.policies.rulings import Rulings
from quotagate.policies.summary import as_data
from quotagate.status.to_come import totals_to_come
from quotagate.workloads.reader import WorkloadReader


@dataclass(frozen=True)
class Scene:
    snapshot: Snapshot
    quotas: QuotaIndex
    policy: Policy
    reader: WorkloadReader
    rules: Rules
    now: float
    # The time for budgets and windows, where that is not `now`.
    date: float | None = None

    def engine(self, policy: Policy | None = None) -> Engine:
        """A new one, which has decided nothing. Every quota has the reclaim delay of `policy`."""
        specs = settled_specs(self.quotas, self.rules)
        engine = load_engine(self.snapshot, specs, policy or self.policy, self.now)
        for name, ruling in self.rulings(engine).items():
            terms = ruling.terms._replace(reclaim_delay=None) if policy else ruling.terms
            engine.set_terms(name, terms)
        return engine

    def rulings(self, engine: Engine) -> Rulings:
        date = self.now if self.date is None else self.date
        return rulings_of(self.snapshot.policies, self.quotas, engine, self.policy, date)

    def policy_data(self, engine: Engine) -> dict[str, Json]:
        date = self.now if self.date is None else self.date
        return {name: as_data(each, date) for name, each in sorted(self.rulings(engine).items())}

    def outcome(self) -> Outcome:
        """What would come of it, if no time passed."""
        return play_through(self.engine(without_delays(self.policy)), self.now)

    def to_come(self) -> dict[str, Amounts]:
        """By quota: the room that a new leader would hold for the gangs that have started."""
        # Without the pods that wait, deciding starts no other gang and plans nothing for them.
        started = [pod for pod in self.snapshot.pods if pod.stage is not Stage.GATED]
        if not any(map(self._may_hold_room, started)):
            return {}
        engine = replace(self, snapshot=replace(self.snapshot, pods=started)).engine()
        for _ in engine.decide(self.now):
            pass
        return totals_to_come(engine)

    def _may_hold_room(self, pod: Pod) -> bool:
        specs = (pod.gang_spec, self.snapshot.pod_groups.get(f"{pod.namespace}/{pod.gang}"))
        return any(s.min_resources or any(role.staged for role in s.roles) for s in specs if s)

    def census(self) -> Census:
        labelled = {pod.quota for pod in self.snapshot.pods}
        namespaces = {pod.namespace for pod in self.snapshot.pods}
        return Census(
            labelled.__contains__, namespaces.__contains__, lambda q: self.engine().has_pods(q)
        )
