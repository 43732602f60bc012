"""Slurm's accounts, from `sacctmgr dump`."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from quotagate.api import keys
from quotagate.common.errors import InputError, closest, quoted, within
from quotagate.common.quantities import ONE, to_quantities
from quotagate.engine.model.amounts import Amount
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft, all_under
from quotagate.importers.fields import listed
from quotagate.importers.slurm_dump import Entry, parse_dump
from quotagate.importers.trees import USUAL_RESOURCES, complete, weights
from quotagate.simulation.trace.cells import Cells
from quotagate.simulation.trace.tres import parse_tres

T = TypeVar("T")

_USER_LABEL = "user"
# A dump writes Fairshare=parent as a number.
_PARENTS_SHARE = ("parent", str(2**31 - 1))
_SHARE = ("Fairshare", "Shares")
_WALL = ("MaxWallDurationPerJob", "MaxWall")
# At 0, these are how an account is switched off.
_STOPPING = ("GrpJobs", "GrpSubmitJobs")
# Each with what makes it a list of TRES. All but the first are older spellings.
_GROUP_LIMITS = {"GrpTRES": "", "GrpCPUs": "cpu=", "GrpMemory": "mem=", "GrpNodes": "node="}
_INSTEAD = {
    option.lower(): instead
    for options, instead in {
        "GrpJobs GrpJobsAccrue GrpSubmitJobs MaxJobs MaxJobsAccrue MaxSubmitJobs": (
            "quotas count resources, not jobs"
        ),
        "GrpTRESMins GrpCPUMins GrpWall": (
            "a QuotaPolicy's budget limits hours, but needs a period, which a dump lacks"
        ),
        "GrpTRESRunMins GrpCPURunMins MaxTRESRunMins MaxTRESMinsPerJob MaxCPUMinsPerJob": (
            "amounts and run times are limited apart, by max and maxRunTime"
        ),
        "MaxTRES MaxTRESPerJob MaxTRESPerNode MaxCPUsPerJob MaxNodesPerJob": (
            "a job may take all of its quota; a LimitRange limits one pod"
        ),
        "QOS DefaultQOS Priority MinPrioThresh": "a pod's PriorityClass gives its priority",
        "Partition": "to keep a team on some nodes, use Flavors or a node pool",
        "AdminLevel Coordinator": "RBAC says who may edit quotas",
        "DefaultAccount": "a pod that names no quota gets that of its namespace",
        "Description Organization Comment Classification WCKeys DefaultWCKey": "it limits nothing",
        " ".join((*_SHARE, *_WALL, *_GROUP_LIMITS)): "all members of a quota are treated alike",
    }.items()
    for option in options.split()
}
_NEXT = (
    "Slurm guarantees nothing, so no quota has a min; to size them from your jobs, run "
    "`quotagate simulate JOBS --quotas THIS --propose FILE`",
    "Fairshare becomes the weight, and pods above their quota's share can be evicted; "
    "nearest to Slurm's defaults are --reclaim off and --usage-half-life 168h",
    f"Slurm's users are not copied, so no pod may use these quotas yet: list each team's "
    f"namespaces in {keys.NAMESPACES}",
)


def convert_slurm(sources: Sequence[Source], namespace: str, notes: list[str]) -> list[Draft]:
    if not sources:
        return []
    source, *others = sources
    notes += (f"{each.origin}: left out; import one Slurm cluster at a time" for each in others)
    accounts = _Accounts(namespace)
    with within(source.origin):
        dump = parse_dump(str(source.manifest.get("text", "")))
        if not dump.root.accounts and not dump.root.users:
            raise InputError("this sacctmgr dump has no Account line")
        root = accounts.convert(dump.root)
    # The root stands for the whole cluster, as the top of our tree does.
    tops = root.children if root.children and not (root.max or root.policy) else [root]
    notes += (f"{source.origin}: {note}" for note in accounts.notes())
    if dump.qos:
        notes.append(
            f"{source.origin}: a QOS has no equivalent, so the limits and preemption of these are "
            f"left out: {listed([each.name for each in dump.qos])}"
        )
    complete(tops, "Slurm", notes, USUAL_RESOURCES)
    for draft in all_under(tops):
        draft.weight = weights(accounts.shares[draft] * ONE, draft.max)
        draft.allowed_namespaces = []
    notes += _NEXT
    return tops


class _Accounts:
    """Takes each option that it converts out of its entry, and names those that remain."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self.shares: dict[Draft, int] = {}
        # A dump has thousands of lines, so each note is made once, with all whom it concerns.
        self._concerned: dict[str, dict[str, None]] = defaultdict(dict)

    def notes(self) -> Iterator[str]:
        return (f"{note} ({listed(list(names))})" for note, names in self._concerned.items())

    def convert(self, account: Entry) -> Draft:
        draft = Draft(account.name, self._namespace, max=self._limits(account))
        if minutes := _take(account, _WALL, _minutes):
            draft.policy["maxRunTime"] = f"{minutes}m"
            self._note(account, "MaxWall becomes maxRunTime, which also stops a service's pods")
        for option in _STOPPING:
            if account.options.get(option.lower(), ("", ""))[1] == "0":
                del account.options[option.lower()]
                draft.policy["state"] = "Paused"
                self._note(account, f"{option}=0 becomes the state Paused")
        draft.children = [self.convert(each) for each in account.accounts]
        own = draft
        if account.accounts and account.users:
            # A parent takes no pods. The leaf keeps the name, since that is what jobs give.
            own, draft.name = Draft(account.name, self._namespace), f"{account.name}-all"
            draft.children.append(own)
            self._note(
                account, "an account with users and accounts is a leaf, below a parent NAME-all"
            )
        draft.is_parent = bool(draft.children)
        self.shares[own] = self._convert_users(account.users, own)
        share = _take(account, _SHARE, _share)
        if share == "parent":
            self._note(account, "Fairshare=parent becomes the sum of the shares below it")
            share = sum(self.shares[each] for each in draft.children or [own])
        self.shares[draft] = 1 if share is None else int(share)
        self._name_the_rest(account)
        return draft

    def _convert_users(self, users: list[Entry], leaf: Draft) -> int:
        """Returns their shares together."""
        limits = [{} if "partition" in user.options else self._limits(user) for user in users]
        shares = [_take(user, _SHARE, _share) for user in users]
        common = dict(set.intersection(*(set(each.items()) for each in limits))) if users else {}
        if common:
            most = to_quantities(dict(sorted(common.items())))
            leaf.policy["members"] = {"by": _USER_LABEL, "max": most}
            self._note(leaf, f"the limit on each user needs the label {_USER_LABEL} on the pods")
        if any(each != common for each in limits):
            self._note(leaf, "GrpTRES that differ by user are left out: members have one max")
        if len(set(shares)) > 1:
            self._note(leaf, "shares that differ by user are left out: members take equal turns")
        for user in users:
            self._name_the_rest(user)
        return sum(each if isinstance(each, int) else 1 for each in shares) if users else 1

    def _limits(self, entry: Entry) -> dict[str, Amount]:
        limits: dict[str, Amount] = {}
        for option, prefix in _GROUP_LIMITS.items():
            if option.lower() not in entry.options:
                continue
            items = (prefix + entry.options.pop(option.lower())[1]).split(",")
            # -1 takes a limit away.
            if not (text := ",".join(each for each in items if not each.endswith("=-1"))):
                continue
            with within(f"line {entry.line}: {option}"):
                tres = parse_tres(text)
            limits |= tres.amounts
            for name in tres.others + ["node"] * (tres.nodes is not None):
                self._note(entry, f"GrpTRES {name} has no equivalent, and is not limited")
            for kind in tres.gpus:
                self._note(
                    entry,
                    f"GrpTRES gres/gpu:{kind} is not limited, since a dump does not say which "
                    "nodes have that type; write a Flavor for them, and give it a max",
                )
        return limits

    def _name_the_rest(self, entry: Entry) -> None:
        for key, (option, _) in entry.options.items():
            whose = "a user's " if entry.title == "User" else ""
            if key in _INSTEAD:
                self._note(entry, f"{whose}{option} has no equivalent: {_INSTEAD[key]}")
            else:
                meant = closest(option, (*_SHARE, *_WALL, *_GROUP_LIMITS), cutoff=0.8)
                hint = f"; did you mean {meant}?" if meant else ""
                self._note(entry, f"{option} is not a known option, and is left out{hint}")

    def _note(self, about: Entry | Draft, note: str) -> None:
        self._concerned[note][about.name] = None


def _take(entry: Entry, spellings: Sequence[str], parse: Callable[[str], T]) -> T | None:
    for spelling in spellings:
        if found := entry.options.pop(spelling.lower(), None):
            with within(f"line {entry.line}: {found[0]}"):
                return None if found[1] == "-1" else parse(found[1])
    return None


def _share(text: str) -> int | str:
    if text.lower() in _PARENTS_SHARE:
        return "parent"
    if not re.fullmatch("[0-9]{1,10}", text):
        raise InputError(f"{quoted(text)} is neither a whole number nor parent")
    return int(text)


def _minutes(text: str) -> int:
    """Slurm means minutes by a plain number, and rounds up to them."""
    seconds = Cells(",", "point").time_limit(text, unit=60) or 0
    return math.ceil(seconds / 60)
