"""What is amiss in a running cluster, though no rule is broken. Each finding has its remedy."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from quotagate.api import keys
from quotagate.api.annotations import format_json
from quotagate.api.gpus.accelerators import accelerators
from quotagate.api.policies.checks import MALFORMED
from quotagate.api.quotas.quota import Problem
from quotagate.common.units import counted
from quotagate.engine.model.amounts import (
    FLAVOR_PREFIX,
    Amount,
    add_to,
    format_amount,
    format_amounts,
    is_device,
)
from quotagate.engine.model.objects import DEFAULT_QUOTA, RESERVED_QUOTAS
from quotagate.engine.model.wording import some_of
from quotagate.state.cluster import ClusterState
from quotagate.state.files.findings import Finding
from quotagate.validation.missing_limits import NO_QUOTA


def running_findings(state: ClusterState) -> list[Finding]:
    checks = (_no_quotas, _stored_problems, _outside_every_quota, _unmet_mins, _fragile_jobs)
    return [finding for check in checks for finding in check(state)]


def _finding(rule: str, quota: str, message: str, *remedies: str) -> Finding:
    return Finding(Problem(rule, quota, message), None, remedies)


def _edit(state: ClusterState, quota: str) -> str:
    if (tree := state.trees.owner_of(quota)) in state.trees.in_force:
        return f"kubectl edit quotatree {tree}"
    return f"kubectl -n {state.engine.quotas[quota].namespace} edit elasticquota {quota}"


def _no_quotas(state: ClusterState) -> Iterator[Finding]:
    if not state.engine.quotas.keys() - set(RESERVED_QUOTAS):
        message = "there is no quota, so no pod has a limit"
        yield _finding(NO_QUOTA, "", message, "quotagate init > quotas.yaml")


def _stored_problems(state: ClusterState) -> Iterator[Finding]:
    for name, tree in state.trees.by_name.items():
        for problem in tree.problems:
            yield Finding(problem, f"QuotaTree {name}", (f"kubectl edit quotatree {name}",))
    for quota in state.quotas.index:
        flavors = state.flavors.problems_of(quota.spec, state.quotas.index)
        for problem in (*quota.flaws, *state.quotas.problems.get(quota.name, ()), *flavors):
            yield Finding(problem, None, (_edit(state, quota.name),))
    for each in state.policies.malformed.values():
        identity, cause = each.identity, each.problem
        edit = f"kubectl -n {identity.namespace} edit quotapolicy {identity.name}"
        yield _finding(MALFORMED, identity.name, f"policy {identity.name}: {cause}", edit)


def _outside_every_quota(state: ClusterState) -> Iterator[Finding]:
    engine = state.engine
    limited = {name for spec in engine.quotas.values() for name in spec.max if is_device(name)}
    devices = limited.union(accelerators(engine.nodes))
    asked: dict[str, dict[str, Amount]] = {}
    pods = Counter[str]()
    for pod in engine.pods(DEFAULT_QUOTA):
        charges = (pod.charge, *(claim.charge for claim in pod.shared_claims))
        own = {r: n for charge in charges for r, n in charge.items() if n and r in devices}
        is_free = not engine.membership(pod.namespace, pod.quota).gated
        if own and is_free and not state.policy.is_system(pod.namespace):
            add_to(asked.setdefault(pod.namespace, {}), own)
            pods[pod.namespace] += 1
    for namespace, amounts in sorted(asked.items()):
        message = (
            f"namespace {namespace} is in no quota, and asks for {format_amounts(amounts)} in "
            f"{counted(pods[namespace], 'pod')}: nothing limits that, or takes it back"
        )
        tree = min(state.trees.in_force, default=None)
        name = state.quotas.index.free_name(namespace)
        listed = {} if name == namespace else {"namespaces": [namespace]}
        entry = format_json({"spec": {"quotas": {name: listed}}})
        add = f"kubectl patch quotatree {tree} --type merge -p '{entry}'"
        yield _finding("outside-every-quota", "", message, add if tree else "quotagate init")


def _unmet_mins(state: ClusterState) -> Iterator[Finding]:
    """At the top of each tree. Below that, the rules keep children within their parent."""
    engine = state.engine
    promised: dict[tuple[str, str], dict[str, Amount]] = {}
    for name in engine.children(None) if engine.nodes else ():
        spec, floor = engine.quotas[name], engine.figures(name).floor
        for resource, amount in spec.min.items() if name not in RESERVED_QUOTAS else ():
            if amount and resource in floor:
                promised.setdefault((spec.tree, resource), {})[name] = amount
    for (tree, resource), mins in promised.items():
        outside = sum(engine.own_used(each).get(resource, 0) for each in RESERVED_QUOTAS[1:])
        capacity, whole = engine.capacity(tree).get(resource, 0), sum(mins.values())
        outside = 0 if tree else outside
        if whole <= capacity - outside:
            continue
        show, what = partial(format_amount, resource), resource.removeprefix(FLAVOR_PREFIX)
        message = f"the mins of {what} add up to {show(whole)}, and the nodes have {show(capacity)}"
        if outside:
            message += f", of which pods outside every quota hold {show(outside)}"
        if out := sorted(engine.nodes_out):
            message += f", without {some_of(out)}, which are cordoned or not ready"
        lack = show(whole - capacity + outside)
        message += f": lower those of {some_of(sorted(mins))} by {lack} in all, or add nodes"
        largest = max(mins, key=mins.__getitem__)
        yield _finding("mins-above-capacity", largest, message, _edit(state, largest))


def _fragile_jobs(state: ClusterState) -> Iterator[Finding]:
    said = set()
    for namespace, label, hazards in state.workloads.at_risk:
        membership = state.engine.membership(namespace, label)
        for hazard in hazards if membership.gated else ():
            if (namespace, hazard) not in said:
                said.add((namespace, hazard))
                job = f"{hazard.job.kind} {namespace}/{hazard.job.name}"
                remedy = (
                    f"mend that, or keep it within the min of quota {membership.quota} and label "
                    f'its pods {keys.PREEMPTIBLE}: "false"'
                )
                message = f"a reclaim may fail or end {job}: {hazard.why}"
                yield _finding("job-at-risk", membership.quota, message, remedy)
