"""One copy of each value that many objects repeat."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any, TypeVar, cast

_Number = TypeVar("_Number", int, float)
Build = TypeVar("Build", bound=Callable[..., Any])

_MAX_ENTRIES = 16_384
_MAX_KEY_CHARACTERS = 2**20


def shared(build: Build) -> Build:
    """Caches a function, within a bound on size too: the keys are tenants' text of any length."""
    characters = 0

    @lru_cache(_MAX_ENTRIES)
    def cached(*key: object) -> Any:
        nonlocal characters
        characters += len(repr(key))
        if characters > _MAX_KEY_CHARACTERS:
            characters = 0
            cached.cache_clear()
        return build(*key)

    return cast(Build, cached)


# Not sys.intern: on some versions of Python that keeps a string for ever.
@shared
def shared_text(text: str) -> str:
    return text


def shared_amounts(amounts: Mapping[str, _Number]) -> Mapping[str, _Number]:
    return _amounts(*amounts.items())


@shared
def _amounts(*items: tuple[str, Any]) -> Mapping[str, Any]:
    return dict(items)


@shared
def shared_labels(*keys_then_values: str) -> Mapping[str, str]:
    """Call as `shared_labels(*labels, *labels.values())`, which makes the cheapest cache key."""
    texts = list(map(shared_text, keys_then_values))
    half = len(texts) // 2
    return MappingProxyType(dict(zip(texts[:half], texts[half:], strict=True)))
