"""One copy of the strings and label maps that many objects repeat."""

from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType

from quotagate.manifests.objects import CACHE_SIZE


# Not sys.intern: on some versions of Python that keeps a string for ever.
@lru_cache(4 * CACHE_SIZE)
def shared_text(text: str) -> str:
    return text


@lru_cache(CACHE_SIZE)
def shared_labels(*keys_then_values: str) -> Mapping[str, str]:
    """Call as `shared_labels(*labels, *labels.values())`, which makes the cheapest cache key."""
    texts = list(map(shared_text, keys_then_values))
    half = len(texts) // 2
    return MappingProxyType(dict(zip(texts[:half], texts[half:], strict=True)))
