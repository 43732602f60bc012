"""What parts of cards cost. Often that depends on the node, as a flavor does.

A pod on a node pays what its parts are there. Any other pays the most that they could be, so
landing never takes a quota above its max.
"""

from collections.abc import Iterator
from functools import lru_cache
from types import MappingProxyType

from quotagate.engine.cache.nodes import Nodes, NodeSet
from quotagate.engine.model.amounts import MEBIBYTE, Amount, Amounts
from quotagate.engine.model.cards import CardUse, Part, Sharing, Size, Via
from quotagate.engine.model.fractions import part_of
from quotagate.engine.model.objects import Pod

_Items = tuple[tuple[str, Amount], ...]


def priced(pod: Pod, nodes: Nodes) -> Pod:
    """With its parts in its requests and its charge. It may have been priced before."""
    if not (pod.parts or pod.without_parts or nodes.repriced):
        return pod
    pod = pod.as_read
    parts = (*pod.parts, *_asked_as_whole_cards(pod, nodes))
    if not parts:
        return pod
    unreported = (name for part in parts for name in part.managed if not nodes.having(name))
    requests, charge, shares = _dearest(
        tuple(pod.requests.items()),
        tuple(pod.charge.items()),
        tuple(part._replace(cards=()) if part.cards else part for part in parts),
        frozenset(unreported),
        tuple(_kinds_of_node(pod, parts, nodes)),
    )
    uses = (
        CardUse(part.gpu, share, part.number, part.cards)
        for part, share in zip(parts, shares, strict=True)
        if part.via is Via.SCHEDULER
    )
    return pod._replace(
        requests=requests,
        charge=charge,
        uses=(*pod.uses, *uses),
        without_parts=Size(pod.requests, pod.charge, pod.uses),
    )


def with_cards_for(pod: Pod, nodes: Nodes) -> NodeSet:
    """The nodes whose cards are enough, and large enough, for its parts if nobody else is there."""
    suitable = nodes.all
    for part in (each for each in pod.parts if each.via is Via.SCHEDULER):
        if part.number > 1:
            suitable &= nodes.large_enough({part.gpu: part.number})
        for sharing, of_that_kind in nodes.sharing.items():
            if sharing.gpu == part.gpu and 0 < sharing.card_memory < part.memory_bytes:
                suitable &= ~of_that_kind
    return suitable


def _asked_as_whole_cards(pod: Pod, nodes: Nodes) -> Iterator[Part]:
    """On some nodes those are slices."""
    for gpu in nodes.repriced:
        covered = sum(part.in_place_of for part in pod.parts if part.gpu == gpu)
        if (rest := int(min(pod.requests.get(gpu, 0), pod.charge.get(gpu, 0)) - covered)) > 0:
            yield Part(gpu, rest, Via.SLICE, name=gpu, in_place_of=rest)


def _kinds_of_node(pod: Pod, parts: tuple[Part, ...], nodes: Nodes) -> Iterator[Sharing | None]:
    """Its own, or each kind that it may land on. None is one that says nothing."""
    info = nodes.by_name.get(pod.node or "")
    if info and info.node:
        yield info.node.sharing
        return
    among = nodes.allowed(pod.placement)
    for part in parts:
        among &= _offering(part, nodes) or among
    unsaid = among
    for sharing, of_that_kind in nodes.sharing.items():
        if of_that_kind & among:
            unsaid &= ~of_that_kind
            yield sharing
    if unsaid or not among:
        yield None


def _offering(part: Part, nodes: Nodes) -> NodeSet:
    if part.via is Via.SLICE:
        return nodes.large_enough({part.name: 1})
    suitable = (
        of_that_kind
        for sharing, of_that_kind in nodes.sharing.items()
        if part.name in ("", sharing.scheduler) and part.memory_bytes <= sharing.card_memory
    )
    is_particular = part.name or part.memory_bytes
    return (is_particular and sum(suitable)) or nodes.large_enough({part.gpu: 1})


@lru_cache(maxsize=1024)
def _dearest(
    requests: _Items,
    charge: _Items,
    parts: tuple[Part, ...],
    unreported: frozenset[str],
    kinds: tuple[Sharing | None, ...],
) -> tuple[Amounts, Amounts, list[Amount]]:
    """Its requests, its charge, and the share of a card that each part is."""

    def cost(sharing: Sharing | None) -> tuple[Amount, int]:
        cards = sum(part.number * _share(part, sharing) for part in parts)
        return cards, sharing.card_memory if sharing and sharing.memory_resource else 0

    sharing = max(kinds, key=cost)
    takes, pays = {r: n for r, n in requests if r not in unreported}, dict(charge)
    shares = [_share(part, sharing) for part in parts]
    for amounts, ways in ((takes, (Via.SCHEDULER,)), (pays, tuple(Via))):
        own = [(p, share) for p, share in zip(parts, shares, strict=True) if p.via in ways]
        for part, _ in own:
            amounts[part.gpu] = max(amounts.get(part.gpu, 0) - part.in_place_of, 0)
        for part, share in own:
            amounts[part.gpu] += part.number * share
    if sharing and sharing.memory_resource:
        memory = sum(p.number * _memory_of(p, sharing) for p in parts if p.gpu == sharing.gpu)
        pays[sharing.memory_resource] = int(memory // MEBIBYTE)
    return MappingProxyType(takes), MappingProxyType(pays), shares


def _share(part: Part, sharing: Sharing | None) -> Amount:
    if part.via is Via.SLICE and sharing and (stated := dict(sharing.slices).get(part.name)):
        return stated
    if part.via is Via.SCHEDULER and part.name not in ("", sharing and sharing.scheduler):
        # Nothing on that node holds it to its part.
        return 1
    memory = part.memory
    if part.memory_bytes and sharing and sharing.card_memory and sharing.gpu == part.gpu:
        memory = part_of(part.memory_bytes, sharing.card_memory)
    return max(memory, part.compute)


def _memory_of(part: Part, sharing: Sharing) -> Amount:
    return part.memory_bytes or part.memory * sharing.card_memory
