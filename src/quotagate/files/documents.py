"""YAML and JSON text to plain values, within limits.

YAML is built from the parser's events, because the library's own loader has no bound on nesting or
on aliases, keeps the last of two equal keys, and turns quantities and labels into floats and dates.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from quotagate.common.errors import InputError, quoted
from quotagate.files.formats import refuse_binary

MAX_FILE_BYTES = 256 * 2**20
MAX_NESTING = 100
MAX_ALIASED_VALUES = 1_000_000

Warn = Callable[[str], None]

# Under these keys every value is text or a quantity, however it is written.
_TEXT_MAPS = frozenset(("labels", "annotations", "matchLabels", "nodeSelector", "quotaLabels"))
_QUANTITY_MAPS = frozenset(
    ("min", "max", "requests", "limits", "overhead", "allocatable", "capacity", "hard", "used")
)
# A quota or a limit with no value is refused later. Dropped here, it would vanish unseen.
_KEEPING_NULLS = _QUANTITY_MAPS | {"quotas"}
_TEXT_FIELDS = frozenset(("name", "namespace", "nodeName", "uid", "resourceVersion", "values"))
_TEXT_FIELDS_IN = (("tolerations", "value"), ("taints", "value"), ("conditions", "status"))
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    spelling: truth
    for truth, words in ((True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,30})")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?")
_OCTAL = re.compile(r"[+-]?0+[1-7][0-7]{1,30}")
_SPACE = re.compile(r"\s*")
_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"^```": "remove the Markdown fence",
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    r"\{\{": "render the template first",
}
_VALUES_A_STEP = 20_000
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"


def read_documents(path: str, warn: Warn) -> list[Any]:
    """The documents of a file, or of standard input for `-`, with null fields left out."""
    return parse_documents(read_text(path), warn)


def origin_of(path: str) -> str:
    """How a message names it."""
    return "standard input" if path == "-" else path


def read_text(path: str) -> str:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    refuse_binary(data)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not {error.encoding} text: save it as UTF-8") from None


def parse_documents(
    text: str,
    warn: Warn = lambda _: None,
    progress: Callable[[float], None] = lambda _: None,
    objects_only: bool = False,
) -> list[Any]:
    """With `objects_only`, a list of plain values is refused at its first item, however long."""
    json_error = None
    if re.match(r"\s*(//|/\*)", text):
        raise InputError("it starts with a // or /* comment, which neither JSON nor YAML has")
    if re.match(r"\s*[{\[]", text):
        try:
            return list(_json_documents(text))
        except json.JSONDecodeError as error:
            # YAML's flow style starts the same way.
            json_error = f"line {error.lineno}, column {error.colno}: {error.msg}"
    try:
        return _Builder(text, warn, progress, objects_only).documents()
    except yaml.MarkedYAMLError as error:
        raise InputError(json_error or _yaml_problem(error, text)) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"it is not text: {str(error).splitlines()[0]}") from None


def _yaml_problem(error: yaml.MarkedYAMLError, text: str) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    # The scanner reads ahead, so it can reach a far higher limit of its own before we reach ours.
    if "nesting depth" in str(error.problem):
        return f"line {number + 1}: {_TOO_DEEP}"
    # The mistake is often on the line before the one where the parser gives up.
    lines = "\n".join(text.splitlines()[max(number - 1, 0) : number + 1])
    hint = next((f"; {hint}" for sign, hint in _HINTS.items() if re.search(sign, lines, re.M)), "")
    return f"line {number + 1}: {error.problem} {error.context or ''}".rstrip() + hint


def _json_documents(text: str) -> Iterator[Any]:
    objects = _JsonObjects()
    decoder = json.JSONDecoder(
        object_pairs_hook=objects.build,
        parse_float=str,
        parse_int=lambda digits: int(digits) if len(digits) < 32 else digits,
        parse_constant=str,
    )
    position = 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, space.end())
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        objects.drop_nulls()
        _check_nesting(document)
        yield document


class _JsonObjects:
    """Treats null as YAML's reader does. That takes an object's key, which comes after it."""

    def __init__(self) -> None:
        self._with_nulls: dict[int, dict[str, Any]] = {}

    def build(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"the key {quoted(key)} appears twice in one object")
        if self._with_nulls:
            for key in _KEEPING_NULLS.intersection(result):
                self._with_nulls.pop(id(result[key]), None)
        if None in result.values():
            self._with_nulls[id(result)] = result
        return result

    def drop_nulls(self) -> None:
        while self._with_nulls:
            _, each = self._with_nulls.popitem()
            for key in [key for key, value in each.items() if value is None]:
                del each[key]


def _check_nesting(document: object) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_NESTING):
        level = [
            child
            for each in level
            for child in (each.values() if isinstance(each, dict) else each)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise InputError(_TOO_DEEP)


class _Builder:
    def __init__(
        self, text: str, warn: Warn, progress: Callable[[float], None], objects_only: bool
    ) -> None:
        self._next: Callable[[], Any] = yaml.CBaseLoader(text).get_event
        self._warn, self._progress, self._objects_only = warn, progress, objects_only
        self._length, self._tell_at = len(text), _VALUES_A_STEP
        # For each anchor: its value, how many values that holds, and how deep they go.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._aliased = self._deepest = 0

    def documents(self) -> list[Any]:
        found = []
        while (event := self._next()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                found.append(self._value(self._next(), "", "", 0))
        return [document for document in found if document is not None]

    def _value(self, event: Any, holder: str, key: str, depth: int) -> Any:
        """The value of `key` in the map that is itself the value of `holder`."""
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        before, deepest = self._values, self._deepest
        self._values += 1
        self._deepest = depth
        if before >= self._tell_at:
            self._tell_at = before + _VALUES_A_STEP
            self._progress(event.start_mark.index / self._length)
        if type(event) is yaml.ScalarEvent:
            value = self._scalar(event, holder, key)
        elif depth >= MAX_NESTING:
            raise _at(event, _TOO_DEEP)
        elif type(event) is yaml.MappingStartEvent:
            value = self._mapping(key, depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                if self._objects_only and not depth and type(item) is yaml.ScalarEvent:
                    raise _at(item, f"{quoted(item.value)} is not a Kubernetes object")
                value.append(self._value(item, "", key, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _at(event, f"the alias *{event.anchor} has no finished anchor before it")
        value, size, height = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        self._deepest = max(self._deepest, depth + height)
        if self._aliased > MAX_ALIASED_VALUES:
            raise _at(
                event, f"aliases expand to more than the limit of {MAX_ALIASED_VALUES} values"
            )
        if depth + height > MAX_NESTING:
            raise _at(event, _TOO_DEEP)
        return value

    def _mapping(self, holder: str, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _at(event, "a key must be text; if this is a template, render it first")
            key = event.value
            self._values += len(key) >> 6
            if key in own:
                hint = "; is a --- missing between objects?" if depth == 1 else ""
                raise _at(event, f"the key {quoted(key)} appears twice{hint}")
            value = self._value(self._next(), holder, holder if key == "<<" else key, depth)
            if key != "<<":
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _at(event, "<< merges maps only")
                merged = source | merged
        if holder in _KEEPING_NULLS:
            return merged | own
        return {key: value for key, value in (merged | own).items() if value is not None}

    def _scalar(self, event: Any, holder: str, key: str) -> Any:
        text: str = event.value
        # Long text weighs as many values, or aliases of it could fill the memory.
        self._values += len(text) >> 6
        if event.style or event.tag == "tag:yaml.org,2002:str":
            return text
        if holder in _QUANTITY_MAPS:
            if _OCTAL.fullmatch(text):
                octal = f"kubectl reads {text} as octal, which is {int(text, 8)}"
                raise _at(event, f"{key}: {octal}; write it with no leading zero")
            return text
        if text in _NULLS:
            return "" if holder in _TEXT_MAPS else None
        if holder in _TEXT_MAPS:
            if text in _BOOLEANS or _NUMBER.fullmatch(text):
                line = event.start_mark.line + 1
                self._warn(f'line {line}: {key}: kubectl needs quotes here, as in "{text}"')
            return text.lower() if text.lower() in ("true", "false") else text
        if key in _TEXT_FIELDS or (holder, key) in _TEXT_FIELDS_IN:
            return text
        return int(text) if _INTEGER.fullmatch(text) else _BOOLEANS.get(text, text)


def _at(event: Any, problem: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {problem}")
