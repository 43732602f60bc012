"""All that a command says of a cluster that it does not run. Reading it never plans a reclaim."""

import math
from collections import Counter
from operator import attrgetter

from quotagate.common.steps import at_once
from quotagate.engine.model.objects import Pod, Stage
from quotagate.kube.resources import CONFIG_MAPS, ELASTIC_QUOTAS
from quotagate.state.cluster import ClusterState
from quotagate.state.lists.listing import Listing, fill
from quotagate.status.queue import (
    UNSAID,
    WaitStatus,
    own_wait,
    queue_of,
    stated_wait,
    waiting_counts,
)
from quotagate.status.tenant import LONGEST_QUEUE, OwnQuota, TenantReport, read_report, tenants_tree
from quotagate.status.to_come import totals_to_come
from quotagate.status.tree import QuotaTree, tree_of_quotas


class ClusterStatus:
    """It uses the state's engine up: restart that before it is asked to decide.

    `is_whole` is False for a state with one namespace's pods, and perhaps not all quotas. What it
    cannot work out is then in the `report`, which the leader keeps in that namespace.
    """

    def __init__(
        self, state: ClusterState, *, is_whole: bool = True, report: TenantReport | None = None
    ) -> None:
        self.state, self.is_whole, self.report = state, is_whole, report
        counts = at_once(waiting_counts(state))
        entries = [entry for name in counts for entry in at_once(queue_of(state, name))]
        # By quota, and then in order.
        self.queue = sorted(entries, key=attrgetter("quota"))
        if is_whole:
            self.tree = self._read_tree()
        else:
            self.tree = tenants_tree(state.quotas.index, report)
            self._take_the_leaders_places()
        self._own_waits: dict[str, WaitStatus] = {}

    def wait_of(self, pod: Pod) -> WaitStatus:
        said = stated_wait(self.state, pod.uid)
        return said or (self._own_wait(pod.uid) if self.is_whole else UNSAID)

    def own_quota(self, name: str | None) -> OwnQuota | None:
        quotas = self.report.quotas if self.report else ()
        return next((quota for quota in quotas if quota.name == name), None)

    def _read_tree(self) -> QuotaTree:
        """The figures before any admission, but with the room that a leader would hold."""
        state, engine = self.state, self.state.engine
        tree, pods = tree_of_quotas(state), state.pods.by_uid.values()
        started = {(pod.namespace, pod.gang) for pod in pods if pod.stage is not Stage.GATED}
        engine.try_admissions(state.now())
        gated = (pod for pod in pods if pod.stage is Stage.GATED)
        if engine.flavors and not any(engine.is_admitted(pod.uid) for pod in gated):
            # Each waiting pod now counts in the flavor that the leader counts it in.
            tree = tree_of_quotas(state)
        return tree.holding(
            totals_to_come(engine, lambda pod: (pod.namespace, pod.gang) in started)
        )

    def _own_wait(self, uid: str) -> WaitStatus:
        """Pods that are alike share one verdict."""
        if uid not in self._own_waits:
            engine = self.state.engine
            for group in engine.waiting_groups(engine.quota_of(uid)):
                if group[0] not in self._own_waits:
                    self._own_waits |= dict.fromkeys(group, own_wait(self.state, group[0]))
        return self._own_waits.get(uid) or own_wait(self.state, uid)

    def _take_the_leaders_places(self) -> None:
        waiting = Counter[str]()
        for entry in self.queue:
            waiting[entry.quota] += len(entry.pods)
        for entry in self.queue:
            own = self.own_quota(entry.quota)
            if own and (own.places or own.waiting_pods > max(LONGEST_QUEUE, waiting[entry.quota])):
                entry.place = own.place_of(entry.pods)
        self.queue.sort(key=lambda entry: (entry.quota, entry.place or math.inf))


def status_of_listing(state: ClusterState, listing: Listing, *, is_whole: bool) -> ClusterStatus:
    """Fills an empty state. A tenant's quotas that it may not read come from its copy of them."""
    report = None
    for copy in listing.objects.get(CONFIG_MAPS, ()):
        report, readable = read_report(copy), listing.objects.get(ELASTIC_QUOTAS, [])
        names = {each["metadata"]["name"] for each in readable}
        copied = report.as_manifests(copy["metadata"]["namespace"])
        quotas = [*readable, *(each for each in copied if each["metadata"]["name"] not in names)]
        listing = listing._replace(objects=listing.objects | {ELASTIC_QUOTAS: quotas})
    return ClusterStatus(fill(state, listing), is_whole=is_whole, report=report)
