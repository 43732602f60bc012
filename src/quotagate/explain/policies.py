"""The changes to a QuotaPolicy that might let a pod start."""

import json
from collections.abc import Collection, Iterator
from itertools import islice

from quotagate.api.objects import Json
from quotagate.engine.model.objects import Pod
from quotagate.explain.change import Change, kubectl
from quotagate.policies.model import QuotaPolicy
from quotagate.policies.rulings import Rulings

_MOST_TRIED = 4

# In words, the policy after it, and the patch of its spec if we can name one.
_Change = tuple[str, QuotaPolicy, Json | None]


def policy_changes(rulings: Rulings, pod: Pod, path: Collection[str]) -> Iterator[Change]:
    for summary, policy, spec in islice(_changes(rulings, pod, path), _MOST_TRIED):
        patch = ("--type", "merge", "-p", json.dumps({"spec": spec}))
        command = kubectl(policy.namespace, "patch", "quotapolicy", policy.name, *patch)
        yield Change((summary,), other_commands=(command,) if spec else (), policies=[policy])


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
