"""How a node's cards are cut up, and how many cards that is."""

import math
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import NamedTuple

import msgspec

from quotagate.api.gpus import mig
from quotagate.api.gpus.table import (
    GPU,
    HAMI,
    KOORDINATOR,
    MIG_PREFIX,
    SHARED_SUFFIX,
    TIME_SLICED,
    Conversion,
    Texts,
)
from quotagate.common.errors import InputError, quoted
from quotagate.engine.model.amounts import MEBIBYTE, Amount, Amounts
from quotagate.engine.model.cards import Sharing, Via
from quotagate.engine.model.fractions import part_of

HAMI_REGISTER = "hami.io/node-nvidia-register"
_PRODUCT, _MEMORY = "nvidia.com/gpu.product", "nvidia.com/gpu.memory"


class NodeCards(NamedTuple):
    allocatable: Amounts
    capacity: Amounts
    sharing: Sharing | None
    fault: str | None = None


class _Registered(msgspec.Struct):
    devmem: int
    devcore: int = 100
    health: bool = True


def read_cards(
    labels: Texts,
    annotations: Texts,
    allocatable: Amounts,
    capacity: Amounts,
    rows: Sequence[Conversion],
) -> NodeCards:
    """Never raises. Slices whose size cannot be read count as whole cards."""
    faults: list[str] = []
    if HAMI_REGISTER in annotations:
        try:
            return _under_hami(annotations[HAMI_REGISTER], allocatable, capacity)
        except InputError as error:
            faults.append(f"annotation {HAMI_REGISTER}: {error}")
    is_of_slices = "-MIG-" in labels.get(_PRODUCT, "")
    memory = 0 if is_of_slices else _number(labels, _MEMORY, []) * MEBIBYTE
    slices = dict(_slices(labels, capacity, memory, faults))
    if slices:
        whole = 0 if GPU in slices else capacity.get(GPU, 0)
        cards = math.ceil(sum(capacity[name] * share for name, share in slices.items()))
        capacity = _with(capacity, GPU, whole + cards)
    for row in rows:
        if row.scheduler or row.in_annotations or not (cards := _cards_of(row, capacity)):
            continue
        if row is KOORDINATOR:
            memory = memory or int(capacity.get("koordinator.sh/gpu-memory", 0)) // cards
        # Where the node reports the GPU by its own name too, those are the same cards.
        if row.cards == row.gpu or not capacity.get(row.gpu):
            capacity = _with(capacity, row.gpu, cards)
        if row.via is Via.SCHEDULER and not allocatable.get(row.gpu):
            allocatable = _with(allocatable, row.gpu, cards)
    sharing = Sharing(GPU, memory, tuple(sorted(slices.items()))) if memory or slices else None
    fault = f"{faults[0]}, so its GPUs count as whole cards" if faults else None
    return NodeCards(allocatable, capacity, sharing, fault)


def _slices(
    labels: Texts, amounts: Amounts, memory: int, faults: list[str]
) -> Iterator[tuple[str, Amount]]:
    product = labels.get(_PRODUCT, "")
    card_gb = memory / 2**30 or mig.card_size(product)
    for name in filter(amounts.get, amounts):
        if name.startswith(MIG_PREFIX):
            share = mig.share_of(name, card_gb)
        elif name in (GPU, TIME_SLICED):
            share = mig.share_of(product.partition("-MIG-")[2], card_gb) or 1
        else:
            continue
        # Where replicas have a name of their own, the plain name is of what is not shared.
        label = f"{name.removesuffix(SHARED_SUFFIX)}.replicas"
        replicas = 1 if amounts.get(name + SHARED_SUFFIX) else _number(labels, label, faults)
        if share is None or (name.endswith(SHARED_SUFFIX) and label not in labels):
            faults.append(f"no label says how much of a card {name} is")
        share = part_of(share or 1, replicas or 1)
        if (name, share) != (GPU, 1):
            yield name, share


def _number(labels: Texts, key: str, faults: list[str]) -> int:
    text = labels.get(key, "0")
    if text.isascii() and text.isdigit():
        return int(text)
    faults.append(f"label {key}: {quoted(text)} is not a number")
    return 0


def _cards_of(row: Conversion, amounts: Amounts) -> int:
    wholes = {**row.memory, **row.compute}
    return int(max(-(-amounts.get(name, 0) // whole) for name, whole in wholes.items()))


def _under_hami(text: str, allocatable: Amounts, capacity: Amounts) -> NodeCards:
    """It reports each card many times over, and nothing of what its pods ask for besides."""
    cards = [card for card in _registered(text) if card.health]
    (percent,), (cores,), (mebibytes,) = HAMI.memory, HAMI.compute, HAMI.memory_bytes
    totals = {
        GPU: len(cards),
        percent: 100 * len(cards),
        cores: sum(card.devcore for card in cards),
        mebibytes: sum(card.devmem for card in cards),
    }
    smallest = min((card.devmem for card in cards), default=0) * MEBIBYTE
    return NodeCards(
        MappingProxyType({**allocatable, **totals}),
        MappingProxyType({**capacity, **totals}),
        Sharing(GPU, smallest, scheduler=HAMI.scheduler, memory_resource=mebibytes),
    )


def _registered(text: str) -> list[_Registered]:
    """As JSON or, from older releases, each as `UUID,count,MiB,cores,type,NUMA,health:`."""
    try:
        if text.lstrip().startswith("["):
            return msgspec.json.decode(text, type=list[_Registered])
        rows = [card.split(",") for card in text.split(":") if card]
        return [_Registered(int(row[2]), int(row[3]), row[6] == "true") for row in rows]
    except (msgspec.DecodeError, ValueError, IndexError):
        raise InputError(f"{quoted(text)} is not a list of cards") from None


def _with(amounts: Amounts, resource: str, amount: Amount) -> Amounts:
    return MappingProxyType({**amounts, resource: amount})
