"""The table of conversions: by which resources and annotations pods ask for parts of cards."""

import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from quotagate.api.fields import parse_map
from quotagate.common.errors import InputError, parse_entries, quoted, within
from quotagate.common.quantities import parse_non_negative, to_whole_amounts
from quotagate.engine.model.amounts import MEBIBYTE, NOTHING, is_device
from quotagate.engine.model.cards import Via

GPU = "nvidia.com/gpu"
TIME_SLICED = "nvidia.com/gpu.shared"
MIG_PREFIX = "nvidia.com/mig-"
SHARED_SUFFIX = ".shared"

Texts = Mapping[str, str]
_FIELDS = ("gpu", "whole-card", "cards")


def _no_cards(labels: Texts, annotations: Texts) -> list[str]:
    return []


class Conversion(NamedTuple):
    """A pod that names none of `memory` or `memory_bytes` gets all of each card's memory."""

    # What is asked for, each with the amount that is one whole card.
    memory: Mapping[str, int]
    compute: Mapping[str, int] = NOTHING
    # The same for memory that is not asked for as a share: the bytes of one unit.
    memory_bytes: Mapping[str, int] = NOTHING
    # What says how many cards, and whether the amounts are for each of those or for all together.
    cards: str = ""
    is_per_card: bool = False
    gpu: str = GPU
    via: Via = Via.SCHEDULER
    in_annotations: bool = False
    # Set if its parts hold only on the nodes that it has registered.
    scheduler: str = ""
    # The cards that a pod has been given, in the order of its containers.
    given: Callable[[Texts, Texts], list[str]] = _no_cards

    @property
    def keys(self) -> tuple[str, ...]:
        """All but the GPU's own name."""
        names = (*self.memory, *self.compute, *self.memory_bytes, self.cards)
        return tuple(dict.fromkeys(name for name in names if name not in ("", self.gpu)))


def _given_by_hami(labels: Texts, annotations: Texts) -> list[str]:
    """Each card is `UUID,type,MiB,cores:`, and a `;` ends each container."""
    cards = re.split("[:;]", annotations.get("hami.io/vgpu-devices-allocated", ""))
    return [card.partition(",")[0] for card in cards if card]


def _given_by_koordinator(labels: Texts, annotations: Texts) -> list[str]:
    text = annotations.get("scheduling.koordinator.sh/device-allocated", "")
    gpus = re.search(r'"gpu"\s*:\s*\[([^\]]*)', text)
    return re.findall(r'"minor"\s*:\s*([0-9]+)', gpus[1]) if gpus else []


def _given_by_kai(labels: Texts, annotations: Texts) -> list[str]:
    return [card for key, card in labels.items() if key.partition("/")[0] == KAI_GROUP]


HAMI = Conversion(
    memory=MappingProxyType({"nvidia.com/gpumem-percentage": 100}),
    compute=MappingProxyType({"nvidia.com/gpucores": 100}),
    memory_bytes=MappingProxyType({"nvidia.com/gpumem": MEBIBYTE}),
    cards=GPU,
    is_per_card=True,
    scheduler="hami",
    given=_given_by_hami,
)
KOORDINATOR = Conversion(
    memory=MappingProxyType({"koordinator.sh/gpu": 100, "koordinator.sh/gpu-memory-ratio": 100}),
    compute=MappingProxyType({"koordinator.sh/gpu-core": 100}),
    memory_bytes=MappingProxyType({"koordinator.sh/gpu-memory": 1}),
    cards="koordinator.sh/gpu.shared",
    given=_given_by_koordinator,
)
KAI = Conversion(
    memory=MappingProxyType({"gpu-fraction": 1}),
    memory_bytes=MappingProxyType({"gpu-memory": MEBIBYTE}),
    cards="gpu-fraction-num-devices",
    is_per_card=True,
    in_annotations=True,
    given=_given_by_kai,
)
# KAI labels a shared card's pods with this. One more pod, in such a namespace, takes the card.
KAI_GROUP = "runai-gpu-group"
KAI_RESERVATIONS = ("kai-resource-reservation", "runai-reservation")

BUILT_IN = (HAMI, KOORDINATOR, KAI)


def parse_conversions(entries: object) -> tuple[Conversion, ...]:
    """An admin's own rows."""
    return parse_entries(entries, _conversion, "[{whole-card: {example.com/gpu-gib: 80}}]")


def _conversion(entry: object) -> Conversion:
    if not isinstance(entry, dict) or not entry.get("whole-card"):
        raise InputError("it needs `whole-card`: each resource, with the amount that is one card")
    parse_map(entry, _FIELDS)
    with within("whole-card"):
        whole = to_whole_amounts(parse_non_negative(entry["whole-card"]))
    gpu, cards = entry.get("gpu", GPU), entry.get("cards", "")
    taken = {gpu, TIME_SLICED, *(key for row in BUILT_IN for key in row.keys)}
    for field, name in (("gpu", gpu), ("cards", cards or gpu), *(("whole-card", n) for n in whole)):
        if not (isinstance(name, str) and "/" in name and is_device(name)):
            raise InputError(f"{field}: {quoted(name)} is not the name of an extended resource")
    for name, amount in whole.items():
        if name in taken or name.startswith(MIG_PREFIX):
            raise InputError(f"whole-card: {name} counts toward a GPU already")
        if not amount:
            raise InputError(f"whole-card: {name} must be above zero")
    return Conversion(whole, cards=cards, is_per_card=bool(cards), gpu=gpu, via=Via.SLICE)
