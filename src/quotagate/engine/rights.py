"""On what grounds a waiting pod may have others evicted."""

import math
from typing import NamedTuple

from quotagate.engine.accounts import Account
from quotagate.engine.bid import Bid
from quotagate.engine.levels import broken_mins

# Cleared room can be lost: to a pod that we do not gate, or that is within its share when the
# owner is not. So a pod gets a few tries, and no endless series.
MOST_RECLAIMS = 3


class Rights(NamedTuple):
    # Resources that it takes back from quotas above their share.
    by_share: frozenset[str] = frozenset()
    # Resources for which it may clear a node of quotas above their min.
    by_min: frozenset[str] = frozenset()
    # Pods of its own quota go if their priority is below this.
    displaces_below: float = -math.inf
    # Whether enough of those must go to bring it within its share.
    must_reach_share: bool = False

    def must_displace(self, bid: Bid, account: Account) -> int:
        """How much its own quota must give up, whatever room there is.

        Displacing must not add to what others can take back. They would take the new pod, the
        displaced one would return with a claim, and all would begin again.
        """
        excess = bid.over_runtime(account)
        need = bid.needs[account]
        least = excess if self.must_reach_share else min(excess, need)
        if any(quota.exposed_until > bid.state.now for quota in bid.quotas):
            return max(least, min(bid.usage(account) - account.min, need))
        return least

    @property
    def displaces(self) -> bool:
        return self.displaces_below > -math.inf


def has_tried_enough(bid: Bid) -> bool:
    """Whether earlier evictions failed to get it, or pods like it, placed."""
    first = bid.unit[0]
    tries = 1 if bid.released and first.pod.placement.unmodelled else MOST_RECLAIMS
    can_lose_room = bid.released or bool(bid.beyond_share)
    return (can_lose_room and first.reclaims >= tries) or bool(bid.state.futile_until(first))


def is_on_seesaw(bid: Bid) -> bool:
    """A pod within its min is exempt: what it wins, it keeps."""
    state = bid.state
    return bool(state.seesaws.paused_until(bid.unit[0], state.now) and bid.beyond_min())


def rights_to_try(bid: Bid) -> list[Rights]:
    """In order: its own quota's pods go only if it could not start otherwise."""
    policy = bid.state.policy
    if (
        broken_mins(bid.pinned)
        or has_tried_enough(bid)
        or is_on_seesaw(bid)
        or any(entry.pod.blocked_elsewhere or entry.quota.outside for entry in bid.unit)
    ):
        return []
    reclaims = policy.reclaim != "off" and policy.enforce_runtime and not policy.guarantee_usage
    resources = frozenset(account.resource for account in bid.needs)
    rights = []
    if reclaims and bid.may_have_room:
        within_min = resources - bid.beyond_min()
        by_share = within_min if policy.reclaim == "min" else resources - bid.beyond_share
        # A victim within its share would, on coming back, pass the hold of a pod that is not.
        by_min = frozenset() if bid.beyond_share else within_min
        if _could_help(bid, reclaim := Rights(by_share, by_min)):
            rights.append(reclaim)
    if policy.displace and _outranks_its_own(bid):
        must_reach_share = not policy.lends_leftovers
        rights.append(Rights(displaces_below=bid.priority, must_reach_share=must_reach_share))
        if reclaims and policy.reclaim == "share":
            rights.append(Rights(resources, displaces_below=bid.priority, must_reach_share=True))
    return rights


def is_hopeless(bid: Bid, rights: Rights) -> bool:
    """Whether the tree lacks room, and only of kinds that these rights cannot take back."""
    return not rights.displaces and bid.is_full_later() and not _could_help(bid, rights)


def _could_help(bid: Bid, rights: Rights) -> bool:
    """Rules out, cheaply, most of the searches that would find nobody."""
    full = [level for level, short in bid.short_later().items() if short > 0]
    if not full:
        return bool(rights.by_min) or any(map(bid.state.tree.is_overdrawn, rights.by_share))
    at_own_max = any(level in bid.needs and not level.children for level in full)
    return not at_own_max and any(level.resource in rights.by_share for level in full)


def _outranks_its_own(bid: Bid) -> bool:
    priority = bid.priority
    return all(entry.pod.may_displace for entry in bid.unit) and any(
        min(quota.priorities, default=priority) < priority for quota in bid.quotas
    )
