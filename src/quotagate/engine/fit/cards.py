"""Fit by card: two cards that are half free do not hold a pod that needs a whole one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from quotagate.engine.cache.cards import uses_of
from quotagate.engine.cache.nodes import NodeInfo
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.cards import CardUse
from quotagate.engine.model.fractions import THOUSANDTHS, thousandths

# After this many tries, the parts are taken not to fit.
_MOST_TRIES = 256


def in_the_way(
    view: WhatIf, record: PodRecord, gpu: str, info: NodeInfo, there: Iterable[PodRecord]
) -> list[PodRecord] | None:
    """None if its cards are there. Otherwise those whose eviction could help, if any."""
    own, others = list(_uses(record, gpu, info)), [r for r in there if r.requests.get(gpu)]
    uses = {other: list(_uses(other, gpu, info)) for other in others}
    if not any(use.is_particular for each in (own, *uses.values()) for use in each):
        return None
    if _is_kept_for_a_larger_part(view, record, own, info, uses):
        return []
    free = _free_cards(int(info.allocatable.get(gpu, 0)), info.name, own, uses.values())
    to_place = [use for each in (own, *uses.values()) for use in each if not use.cards]
    if _Packing(free, info.name).holds(to_place):
        return None
    # Victims are to come from as few cards as can be, so one that has lost a pod is cleared first.
    largest = max(thousandths(use.share) for use in own)
    gone = (r for r in info.pods if r in view.gone)
    begun = {c for r in gone for use in _uses(r, gpu, info) for c in use.cards}
    begun = {card for card in begun if free.get(card, THOUSANDTHS) < largest}
    on_those = [r for r in others if any(begun.intersection(use.cards) for use in uses[r])]
    return [other for other in on_those or others if other not in view.placed]


def _uses(record: PodRecord, gpu: str, info: NodeInfo) -> Iterator[CardUse]:
    """With what its requests have beyond those. Its cards hold only on the node that it is on."""
    rest = record.requests.get(gpu, 0)
    for use in uses_of(record):
        if use.gpu == gpu:
            rest -= use.share * use.number
            is_elsewhere = record.pod.node not in (None, info.name)
            yield use._replace(cards=()) if is_elsewhere or len(use.cards) != use.number else use
    if rest >= 1:
        yield CardUse(gpu, 1, int(rest))
    if rest > 0 and (part := rest - int(rest)):
        yield CardUse(gpu, part)


def _is_kept_for_a_larger_part(
    view: WhatIf,
    record: PodRecord,
    own: list[CardUse],
    info: NodeInfo,
    uses: dict[PodRecord, list[CardUse]],
) -> bool:
    """Nobody can steer a pod to a card, so a small part could land on one that is being cleared."""
    smallest, ready = min(use.share for use in own), view.cache.reservations.ready
    if smallest >= 1 or record.is_admitted:
        return False
    held = (hold.nodes.get(info.name, {}).get(own[0].gpu, 0) for hold in view.holds)
    awaited = (
        use.share
        for other, each in uses.items()
        if (other.nomination or other in ready) and other not in view.placed
        for use in each
    )
    return max((*held, *awaited), default=0) > smallest


def _free_cards(
    cards: int, node: str, own: list[CardUse], others: Iterable[list[CardUse]]
) -> dict[str, int]:
    """In thousandths. A card that no pod names has no name."""
    free: dict[str, int] = defaultdict(lambda: THOUSANDTHS)
    for use in (use for each in (own, *others) for use in each):
        for card in use.cards:
            free[card] -= thousandths(use.share)
        for card in use.selected.get(node, ()) if use.selected else ():
            free[card] += 0
    return {**{f"({number})": THOUSANDTHS for number in range(cards - len(free))}, **free}


class _Packing:
    """Finds cards for the parts whose cards are not known."""

    def __init__(self, free: dict[str, int], node: str) -> None:
        self._free, self._node = dict(free), node
        self._tries = _MOST_TRIES

    def holds(self, uses: list[CardUse]) -> bool:
        uses = sorted(uses, key=lambda use: (use.selected is None, -use.share))
        parts = [(use, number) for use in uses for number in range(use.number)]
        if sum(thousandths(use.share) for use, _ in parts) > sum(self._free.values()):
            return False
        self._tries += len(parts)
        # For each part so far: the card that it has, and the others that it could have.
        chosen: list[tuple[str, Iterator[str]]] = []
        options = None
        while len(chosen) < len(parts) and self._tries > 0:
            use, number = parts[len(chosen)]
            siblings = {card for card, _ in chosen[len(chosen) - number :]}
            options = options or self._cards_for(use, siblings)
            if (card := next(options, None)) is not None:
                self._free[card] -= thousandths(use.share)
                chosen.append((card, options))
                options, self._tries = None, self._tries - 1
            elif chosen:
                card, options = chosen.pop()
                self._free[card] += thousandths(parts[len(chosen)][0].share)
            else:
                return False
        return len(chosen) == len(parts)

    def _cards_for(self, use: CardUse, taken: set[str]) -> Iterator[str]:
        """The fullest first. Of those that are equally full, one will do."""
        accepted = use.selected.get(self._node, self._free) if use.selected else self._free
        need = thousandths(use.share)
        by_room = {self._free[card]: card for card in sorted(accepted) if card not in taken}
        return iter([by_room[room] for room in sorted(by_room) if room >= need])
