"""How much of a card a MIG profile is."""

import re

from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.fractions import part_of

_PROFILE = re.compile(r"(?:([1-7])c\.)?([1-7])g\.([0-9]{1,4})gb")
_COMPUTE_SLICES, _MEMORY_SLICES = 7, 8
_IN_NAME = re.compile(r"([0-9]{2,3})GB")
# In GB, for the products whose names do not say. The first that matches counts.
_CARD_SIZES = (
    (re.compile(r"A30\b"), 24),
    (re.compile(r"H100.NVL"), 94),
    (re.compile(r"GH200"), 96),
    (re.compile(r"H200"), 141),
    (re.compile(r"B200"), 180),
    (re.compile(r"RTX.PRO.6000"), 96),
    (re.compile(r"[AH][18]00"), 80),
)


def card_size(product: str) -> float:
    """In GB, or zero."""
    known = next((size for pattern, size in _CARD_SIZES[:3] if pattern.search(product)), 0)
    if not known and (stated := _IN_NAME.search(product)):
        return int(stated[1])
    return known or next((size for pattern, size in _CARD_SIZES if pattern.search(product)), 0)


def share_of(text: str, card_gb: float = 0) -> Amount | None:
    """Of the profile that the text names, such as 3g.40gb. None if it names none.

    A card with four compute slices, such as an A30, needs no case: its memory's share is as large.
    """
    if not (match := _PROFILE.search(text)):
        return None
    instances, compute, gb = (int(each or 0) for each in match.groups())
    # A profile's name rounds its memory, but memory comes in eighths. Three sevenths get half.
    eighths = round(_MEMORY_SLICES * gb / card_gb) if card_gb else 4 * (compute == 3)
    # Compute instances divide one slice between them.
    own, of_all = (instances, compute) if instances else (1, 1)
    return max(
        part_of(compute * own, _COMPUTE_SLICES * of_all),
        part_of(eighths * own, _MEMORY_SLICES * of_all),
    )
