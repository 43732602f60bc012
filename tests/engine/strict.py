"""The stage with the hard parts of a cluster: grace periods, budgets, and pods that come back."""

from itertools import count

from quotagate.engine.model.objects import DisruptionBudget, Stage
from quotagate.engine.model.selectors import selects
from tests.engine.simulation.makers import selecting
from tests.engine.stage import Play

MINUTE, HOUR, DAY, WEEK = 60, 3600, 24 * 3600, 7 * 24 * 3600


class StrictPlay(Play):
    """A pod takes all of its grace period. Evictions are judged as the API server judges them."""

    def __init__(self, *nodes, **policy):
        super().__init__(*nodes, **policy)
        self.budgets = {}
        self.refused = []
        self.evicted_at = {}
        # The quotas whose evicted pods are replaced at once.
        self.returning = set()
        # The pods that the scheduler refuses, for a cause that the engine does not know.
        self.unplaceable = set()
        # Whether the scheduler heeds the domain and the preferred node of a release.
        self.is_steered = False
        self._numbers = count()

    def budget(self, name, allowed=0, lets_unready_go=False, **labels):
        selector = selecting(**labels).node_selector
        self.budgets[name] = DisruptionBudget("ns", name, selector, allowed, lets_unready_go)
        self.engine.set_disruption_budget(self.budgets[name])

    def remove_budget(self, name):
        del self.budgets[name]
        self.engine.remove_disruption_budget("ns", name)

    def terminate(self, name, grace=None):
        pod = self.pods[name]
        ends = self.now + (pod.grace if grace is None else grace)
        if pod.node and ends > self.now:
            self.change(name, grace_ends=min(ends, pod.grace_ends or ends))
        else:
            self.delete(name)

    def wait(self, seconds):
        end = self.now + seconds
        self.settle()
        while self.now < end:
            times = [self.engine.next_decision, *(pod.grace_ends for pod in self.pods.values())]
            self.now = min([end, *filter(None, times)])
            self.delete(*[n for n, p in self.pods.items() if (p.grace_ends or end + 1) <= self.now])
            self.settle()
        return self

    def started(self, name):
        return self.pods[name].since if self.pods[name].node else None

    def _evict(self, eviction):
        pod = self.pods[eviction.pod.uid]
        if not (eviction.force or self._budgets_let_go(pod)):
            self.refused.append(pod.name)
            self.engine.eviction_refused(pod.uid, "too many requests", self.now)
            return
        self.evictions.append(eviction)
        self.evicted_at.setdefault(pod.name, self.now)
        self.terminate(pod.uid, eviction.grace)
        if pod.quota in self.returning and not pod.grace_ends:
            name = f"{pod.name.partition('~')[0]}~{next(self._numbers)}"
            fresh = {"stage": Stage.GATED, "node": None, "since": None, "created": self.now}
            self.put(pod._replace(uid=name, name=name, **fresh))

    def _budgets_let_go(self, pod):
        found = [each for each in self.budgets.values() if selects(each.selector, pod.labels)]
        if not found or pod.stage is not Stage.RUNNING or pod.grace_ends:
            return True
        budget, *others = found
        if not others and budget.lets_unready_go and not pod.ready:
            return True
        if others or not budget.allowed:
            return False
        self.budgets[budget.name] = budget._replace(allowed=budget.allowed - 1)
        self.engine.set_disruption_budget(self.budgets[budget.name])
        return True

    def _schedule(self):
        """Oldest first, so a pod that was released earlier takes a cleared node if it can."""
        placeless = (Stage.RELEASED, Stage.UNSCHEDULABLE)
        waiting = [pod for pod in self.pods.values() if pod.stage in placeless]
        free = {name: dict(node.allocatable) for name, node in self.nodes.items() if waiting}
        for pod in self.pods.values():
            for resource, amount in pod.requests.items() if pod.node in free else ():
                free[pod.node][resource] = free[pod.node].get(resource, 0) - amount
        for pod in waiting:
            name = None if pod.other_gates else self._node_for(pod, free)
            if name:
                self.change(pod.uid, stage=Stage.RUNNING, node=name, since=self.now)
                for resource, amount in pod.requests.items():
                    free[name][resource] = free[name].get(resource, 0) - amount
            elif pod.stage is Stage.RELEASED:
                self.change(pod.uid, stage=Stage.UNSCHEDULABLE, since=self.now)

    def _node_for(self, pod, free):
        avoided = set(self.avoided.get(pod.uid, ()))
        release = self.steered.get(pod.uid) if self.is_steered else None
        names = sorted(self.nodes, key=lambda name: not (release and name == release.prefer_node))
        for name in names if pod.uid not in self.unplaceable else ():
            node = self.nodes[name]
            if release and not selects(release.require, node.labels):
                continue
            has_room = all(n <= free[name].get(r, 0) for r, n in pod.requests.items())
            is_open = has_room and node.usable and name not in avoided
            if is_open and pod.placement.allows(name, node.labels, node.taints):
                return name
        return None


def borrowed(nodes, size=8, *, owner_min=None, pod=lambda _: {}, **policy):
    """Quota b, with no min, runs one pod on each node that fills it. Quota a has yet to ask."""
    play = StrictPlay(**{"reclaim_delay": 30, **policy})
    nothing = dict.fromkeys(size, 0) if isinstance(size, dict) else 0
    most = dict.fromkeys(size, 10**15) if isinstance(size, dict) else 10**6
    play.quota("a", size if owner_min is None else owner_min, most)
    play.quota("b", nothing, most)
    for index in range(nodes):
        play.node(f"n{index}", size, labels={"host": f"n{index}"})
        play.add(f"b{index}", "b", size, on=f"n{index}", **pod(index))
    return play.settle()


def cheap_and_dear():
    """The one usable node is full: with a pod within its min, and a borrower of high priority."""
    play = StrictPlay(2)
    play.node("cordoned", 10, usable=False)
    for name, least in (("a", 1), ("b", 1), ("c", 0)):
        play.quota(name, least)
    play.add("cheap", "b", on="n0")
    play.add("dear", "c", on="n0", priority=9)
    return play


class SteeredPlay(StrictPlay):
    def __init__(self, *nodes, **policy):
        super().__init__(*nodes, **{"reclaim_delay": 30, **policy})
        self.is_steered = True
