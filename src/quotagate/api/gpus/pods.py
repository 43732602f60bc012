"""The parts of cards that a pod asks for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple

from quotagate.api.gpus import mig
from quotagate.api.gpus.table import (
    BUILT_IN,
    GPU,
    KAI,
    KAI_GROUP,
    KAI_RESERVATIONS,
    MIG_PREFIX,
    TIME_SLICED,
    Conversion,
    Texts,
)
from quotagate.api.objects import PodObject
from quotagate.api.pods.requests import Requests
from quotagate.common.errors import InputError, quoted
from quotagate.common.quantities import parse_nanos
from quotagate.engine.model.amounts import Amount, Amounts
from quotagate.engine.model.cards import Part, Via
from quotagate.engine.model.fractions import from_thousandths, part_of, thousandths

_DEFAULT_SCHEDULERS = ("", "default-scheduler")
_MOST_REMEMBERED = 1024


class WithParts(NamedTuple):
    requests: Amounts
    charge: Amounts
    parts: tuple[Part, ...]


class Conversions:
    def __init__(self, added: Sequence[Conversion] = ()) -> None:
        self.rows = (*BUILT_IN, *added)
        self.annotations = frozenset(k for row in self.rows if row.in_annotations for k in row.keys)
        self._resources = {k for row in self.rows if not row.in_annotations for k in row.keys}
        # Those that are known to be no part of a card, so that most pods cost one look.
        self._plain: set[str] = set()

    def read(
        self, pod: PodObject, requests: Amounts, charge: Amounts, asked: Requests
    ) -> WithParts:
        """It goes by `charge`, so that plug-ins have had their say."""
        metadata, containers = pod.metadata, asked.by_container
        if metadata.namespace in KAI_RESERVATIONS and KAI_GROUP in metadata.labels:
            # The pods that share its card are counted instead.
            return WithParts(_without(requests, GPU), _without(charge, GPU), ())
        is_annotated = bool(metadata.annotations) and _is_for_kai(pod)
        if not is_annotated and (self._plain.issuperset(charge) or self._is_plain(charge)):
            return WithParts(requests, charge, ())
        parts = list(_slices(charge))
        for row in self.rows:
            if row.in_annotations:
                asks = [_annotated(row, metadata.annotations)[0]] if is_annotated else []
            elif any(map(charge.get, row.keys)):
                asks = list(containers) if row.is_per_card and containers else [charge]
                requests, charge = _for_all_cards(row, asks, requests, charge)
            else:
                continue
            own = [part for each in asks if (part := _part(row, each))]
            parts += _with_cards(own, row.given(metadata.labels, metadata.annotations), pod)
        return WithParts(requests, charge, tuple(parts))

    def _is_plain(self, charge: Amounts) -> bool:
        if any(name in self._resources or is_a_slice(name) for name in charge):
            return False
        if len(self._plain) < _MOST_REMEMBERED:
            self._plain.update(charge)
        return True


def as_parts(requests: Amounts) -> tuple[Amounts, tuple[Part, ...]]:
    """For a row of a trace, which asks for half a card as 0.5."""
    parts = list(_slices(requests))
    if parts and GPU in requests:
        # The row counts its slices in its GPUs too.
        requests = {**requests, GPU: max(requests[GPU] - cards_in_slices(requests), 0)}
    for name, amount in requests.items():
        if isinstance(amount, float):
            parts.append(Part(name, 1, Via.SCHEDULER, amount - int(amount)))
            requests = {**requests, name: int(amount)}
    return requests, tuple(parts)


def cards_in_slices(amounts: Amounts) -> Amount:
    return sum(part.number * part.memory for part in _slices(amounts))


def fraction_warnings(pod: PodObject) -> Iterator[str]:
    if _is_for_kai(pod):
        yield from _annotated(KAI, pod.metadata.annotations)[1]


def _is_for_kai(pod: PodObject) -> bool:
    """The default scheduler gives nothing for these annotations."""
    annotations = pod.metadata.annotations
    is_asked = "gpu-fraction" in annotations or "gpu-memory" in annotations
    return is_asked and pod.spec.scheduler_name not in _DEFAULT_SCHEDULERS


def is_a_slice(resource: str) -> bool:
    return resource == TIME_SLICED or resource.startswith(MIG_PREFIX)


def _slices(charge: Amounts) -> Iterator[Part]:
    """Their node may know better how large they are."""
    for name, amount in charge.items():
        if amount and is_a_slice(name):
            yield Part(GPU, int(amount), Via.SLICE, mig.share_of(name) or 1, name=name)


def _annotated(row: Conversion, annotations: Texts) -> tuple[Amounts, list[str]]:
    """The amounts, and what is wrong with them."""
    amounts: dict[str, Amount] = {row.cards: 1}
    faults = []
    for key in filter(annotations.__contains__, row.keys):
        nanos = 0
        with suppress(InputError):
            nanos = parse_nanos(annotations[key].strip())
        if nanos > 0:
            amounts[key] = from_thousandths(max(nanos // 10**6, 1))
        else:
            text = quoted(annotations[key])
            faults.append(f"annotation {key}: {text} is not a number above 0")
    if faults:
        whole = {row.cards: amounts[row.cards]}
        return whole, [f"{fault}, so the pod is charged for whole cards" for fault in faults]
    return amounts, []


def _part(row: Conversion, asked: Amounts) -> Part | None:
    if not any(map(asked.get, (*row.keys, row.cards))):
        return None
    stated = -(-asked.get(row.cards, 0) // 1)
    shares = {**row.memory, **row.compute}
    # Totals take as many cards as they fill.
    filled = () if row.is_per_card else (-(-asked.get(k, 0) // n) for k, n in shares.items())
    number = int(max(stated, *filled, 1))
    among = 1 if row.is_per_card else number

    def share(wholes: Mapping[str, int]) -> Amount:
        found = (part_of(asked[k], n * among) for k, n in wholes.items() if asked.get(k))
        return max(found, default=0)

    in_bytes = sum(thousandths(asked.get(k, 0)) * n for k, n in row.memory_bytes.items()) // 1000
    memory = share(row.memory)
    return Part(
        row.gpu,
        number,
        row.via,
        memory=1 if in_bytes or not memory else memory,
        compute=max(share(row.compute), memory),
        memory_bytes=-(-in_bytes // among),
        name=row.scheduler if row.via is Via.SCHEDULER else row.keys[0],
        in_place_of=int(stated) if row.cards == row.gpu else 0,
        managed=row.keys if row.via is Via.SCHEDULER and not row.in_annotations else (),
    )


def _for_all_cards(
    row: Conversion, containers: Sequence[Amounts], requests: Amounts, charge: Amounts
) -> tuple[Amounts, Amounts]:
    """Where a quota names such a resource itself, an amount for each card counts for each."""
    if not row.is_per_card or row.via is not Via.SCHEDULER:
        return requests, charge
    totals = {
        key: sum(each.get(key, 0) * (each.get(row.cards) or 1) for each in containers)
        for key in filter(charge.get, row.keys)
    }
    return MappingProxyType({**requests, **totals}), MappingProxyType({**charge, **totals})


def _with_cards(parts: list[Part], cards: list[str], pod: PodObject) -> list[Part]:
    """Its author can write these too, so they say where it is and never what it pays."""
    if not pod.spec.node_name or len(cards) != sum(part.number for part in parts):
        return parts
    left = iter(cards)
    return [part._replace(cards=tuple(islice(left, part.number))) for part in parts]


def _without(amounts: Amounts, resource: str) -> Amounts:
    return MappingProxyType({name: n for name, n in amounts.items() if name != resource})
