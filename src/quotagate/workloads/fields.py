"""Reading the fields of an owner that has no schema of ours."""

from collections.abc import Iterable
from typing import Any

from quotagate.api.objects import Json
from quotagate.common.errors import InputError, quoted

# The largest gang, and the most pod sets of one owner.
MAX_PODS = 100_000
MAX_POD_SETS = 256
MAX_INT32 = 2**31 - 1

_TYPE_NAMES = {dict: "a map", list: "a list", str: "text", bool: "true or false"}


def check_role_names(names: Iterable[str]) -> None:
    """The engine tells roles apart by name, and takes one with no name for the whole gang."""
    seen = set()
    for name in names:
        if not name:
            raise InputError("one of its groups of pods has no name")
        if name in seen:
            raise InputError(f"two of its groups of pods are named {quoted(name)}")
        seen.add(name)


class Tree:
    """A part of a manifest. Each reading takes a dotted path, and an error names the whole path."""

    def __init__(self, value: Json, place: str = "") -> None:
        self.value = value
        self._place = place

    def __bool__(self) -> bool:
        return bool(self.value)

    def get(self, path: str) -> Any:
        value: Any = self.value
        for step in path.split("."):
            if not isinstance(value, dict):
                raise self.error(path, f"{quoted(value)} is not a map, so it has no {step}")
            if (value := value.get(step)) is None:
                break
        return value

    def count(self, path: str, default: int, most: int = MAX_PODS) -> int:
        return self.as_count(path, self.get(path), default, most)

    def as_count(self, path: str, value: object, default: int, most: int = MAX_PODS) -> int:
        """For a value whose key may have a dot, and so is no path."""
        if value is None:
            return default
        if type(value) is not int or not 0 <= value <= most:
            raise self.error(path, f"{quoted(value)} is not a whole number from 0 to {most}")
        return value

    def text(self, path: str, default: str = "") -> str:
        return str(self._typed(path, str) or default)

    def flag(self, path: str) -> bool:
        return bool(self._typed(path, bool))

    def part(self, path: str) -> "Tree":
        return Tree(self._typed(path, dict) or {}, f"{self._place}{path}.")

    def entries(self, path: str) -> list["Tree"]:
        items = self._bounded(path, self._typed(path, list) or [])
        return [self._child(f"{path}[{number}]", item) for number, item in enumerate(items)]

    def named_parts(self, path: str) -> dict[str, "Tree"]:
        items = self._bounded(path, self._typed(path, dict) or {})
        return {name: self._child(f"{path}.{name}", item) for name, item in items.items()}

    def with_field(self, name: str, value: object) -> "Tree":
        return Tree(self.value | {name: value}, self._place)

    def error(self, path: str, problem: str) -> InputError:
        return InputError(f"{self._place}{path}: {problem}")

    def _child(self, path: str, value: object) -> "Tree":
        if not isinstance(value, dict):
            raise self.error(path, f"{quoted(value)} is not a map")
        return Tree(value, f"{self._place}{path}.")

    def _bounded(self, path: str, items: Any) -> Any:
        if len(items) > MAX_POD_SETS:
            raise self.error(path, f"it has {len(items)} entries, and the most is {MAX_POD_SETS}")
        return items

    def _typed(self, path: str, wanted: type) -> Any:
        if (value := self.get(path)) is not None and not isinstance(value, wanted):
            raise self.error(path, f"{quoted(value)} is not {_TYPE_NAMES[wanted]}")
        return value
