"""The changes to a QuotaPolicy that would let a pod start. Each is tried before it is offered."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from quotagate.api.objects import Json
from quotagate.engine.model.objects import Pod
from quotagate.explain.answer import Remedy
from quotagate.explain.change import kubectl
from quotagate.planning.playthrough import Outcome
from quotagate.planning.scene import Scene
from quotagate.policies.model import QuotaPolicy
from quotagate.policies.rulings import Rulings

_MOST_TRIED = 4

# In words, the policy after it, and the patch of its spec if we can name one.
_Change = tuple[str, QuotaPolicy, Json | None]


def policy_remedies(
    scene: Scene, rulings: Rulings, pod: Pod, path: Collection[str], baseline: Outcome
) -> Iterator[Remedy]:
    going = {each.pod.key for each in baseline.go}
    for summary, policy, spec in islice(_changes(rulings, pod, path), _MOST_TRIED):
        given = scene.snapshot.policies
        policies = given | {policy.key: given[policy.key]._replace(policy=policy)}
        outcome = replace(scene, snapshot=replace(scene.snapshot, policies=policies)).outcome()
        if any(each.pod.uid == pod.uid for each in outcome.start):
            patch = ("--type", "merge", "-p", json.dumps({"spec": spec}))
            command = kubectl(policy.namespace, "patch", "quotapolicy", policy.name, *patch)
            evicts = sorted({each.pod.key for each in outcome.go} - going)
            yield Remedy(summary, [command] if spec else [], evicts)


def _changes(rulings: Rulings, pod: Pod, path: Collection[str]) -> Iterator[_Change]:
    for name in path:
        if (ruling := rulings.get(name)) is None or (policy := ruling.policy) is None:
            continue
        if policy.state != "Open":
            yield f"open the quota {name}", policy._replace(state="Open"), {"state": "Open"}
        if ruling.balance and ruling.balance.spent:
            words = f"raise the budget in the QuotaPolicy {policy.key}, or wait until it renews"
            yield words, policy._replace(budget=None), None
        if policy.member_max:
            words = f"raise members.max in the QuotaPolicy {policy.key}"
            yield words, policy._replace(member_max={}), None
    for name, ruling in sorted(rulings.items()):
        if (policy := ruling.policy) and name not in path:
            limited = pod.charge.keys() & policy.lending_limit.keys()
            if limited:
                rest = {r: n for r, n in policy.lending_limit.items() if r not in limited}
                spec = {"lendingLimit": dict.fromkeys(sorted(limited))}
                yield f"lift the lending limit of {name}", policy._replace(lending_limit=rest), spec
