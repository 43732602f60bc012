"""The CEL expressions that select devices, and the limits on those that tenants write.

An evaluation cannot be interrupted, so a tenant's expression is run only if its text shows that it
is cheap. What a pod is charged never depends on one.
"""

import operator
import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

from quotagate.common.errors import InputError, quoted
from quotagate.common.quantities import parse_nanos

MAX_LENGTH = 2000
MAX_COMMAS = 64
# In tokens evaluated, for one expression over all the cluster's devices: some 10 ms.
BUDGET = 10_000

_CALL_COST = 60
_PATTERN_COST = 200
_MOST_ATTRIBUTES = 32
_LOOPS = ("all", "exists", "exists_one")
# None of these makes a value that is much larger than its arguments.
_CHEAP = frozenset(
    "asApproximateFloat asInteger bind bool compareTo contains double endsWith has hasValue in "  # noqa: SIM905
    "includes int isGreaterThan isInteger isLessThan lowerAscii major matches minor orValue "
    "patch quantity semver size startsWith string upperAscii value".split()
).union(_LOOPS)
_TOKEN = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\w+|\S)""")
_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|//[^\n]*""")
# Raw and triple-quoted strings could hide code from `_TOKEN`.
_HARD_TO_READ = re.compile(r"""\"\"\"|'''|\b[rRbB]{1,2}["']""")
# Counted repeats and Unicode classes can take RE2 most of a second to compile.
_PLAIN_PATTERN = re.compile(r"""["'](?:[^{\\]|\\\\[^pP{\\]){0,200}["']""")
_PLAIN_TEXT = r"""(?:"[^"\\]*"|'[^'\\]*')"""
# Between tokens with spaces: `. uuid = = 'a'`, `. uuid ! = 'a'` or `. uuid in [ 'a' , 'b' ]`.
_COMPARISON = re.compile(
    rf"\] \. (\w+) ([=!] = {_PLAIN_TEXT}|in \[ (?:{_PLAIN_TEXT} (?:, )?)+\])(?=$| [&|)?:])"
)
_DOMAIN = re.compile(r"""(attributes|capacity)\s*\[\s*["']([^"']*)["']""")
_VERSION = re.compile(r"(\d{1,18})\.(\d{1,18})\.(\d{1,18})(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)


class Expression:
    """Raises InputError if it cannot be compiled or, unless `trusted`, may be costly."""

    def __init__(self, text: str, *, trusted: bool) -> None:
        if not trusted and len(text) > MAX_LENGTH:
            raise InputError(f"it is longer than {MAX_LENGTH} characters")
        if not _HARD_TO_READ.search(text):
            text = _COMMENT.sub(lambda match: match[1] or "", text)
        tokens = _TOKEN.findall(text)
        self.cost = 0 if trusted else _cost(text, tokens)
        # The attributes that it can tell devices apart by; None for all.
        by_name = {"size", "+", *_LOOPS}.isdisjoint(tokens)
        self.names = frozenset(re.findall(r"\w+", text)) if by_name else None
        self.compared_with = _only_compared(tokens) if by_name else {}
        self._domains = _DOMAIN.findall(text)
        try:
            self._program = _environment().compile(text)
        except (RuntimeError, TypeError) as error:
            raise InputError(str(error).splitlines()[0][:200]) from None

    def matches(self, device: dict[str, Any]) -> bool:
        """An error, such as an attribute that the device lacks, is no match."""
        for section, domain in self._domains:
            device[section].setdefault(domain, {})
        try:
            return self._program.eval(data={"device": device}).value() is True
        except RuntimeError:
            return False


def _only_compared(tokens: list[str]) -> dict[str, set[str]]:
    """The attributes that are only tested for being certain texts, each with those texts."""
    text = " ".join(tokens)
    found: dict[str, set[str]] = {}
    for name, texts in _COMPARISON.findall(text):
        found.setdefault(name, set()).update(each[1:-1] for each in re.findall(_PLAIN_TEXT, texts))
    elsewhere = set(re.findall(r"\w+", _COMPARISON.sub("", text)))
    return {name: texts for name, texts in found.items() if name not in elsewhere}


def _cost(text: str, tokens: list[str]) -> int:
    if _HARD_TO_READ.search(text):
        raise InputError("it has a raw or triple-quoted string")
    if "+" in tokens:
        raise InputError("it uses +")
    cost = len(tokens)
    for index, (name, following) in enumerate(pairwise(tokens)):
        if following == "(" and name.isidentifier() and name not in _CHEAP:
            raise InputError(f"it calls {quoted(name)}")
        if following == "(" and name == "matches":
            pattern, closing, *_ = (*tokens[index + 2 : index + 4], "", "")
            if closing != ")" or not _PLAIN_PATTERN.fullmatch(pattern):
                raise InputError("its pattern is not a short literal without {} or \\p")
            cost += _PATTERN_COST
    loops, commas = sum(map(tokens.count, _LOOPS)), tokens.count(",")
    if loops > 1 or loops + tokens.count("bind") > 2 or commas > MAX_COMMAS:
        raise InputError("it has too many loops, bindings or list items")
    return _CALL_COST + cost * (max(commas, _MOST_ATTRIBUTES) if loops else 1)


# CEL gets quantities and versions as bytes that sort as the values do. It ends bytes at a NUL.


def quantity(text: object) -> bytes:
    return b"%040d" % (parse_nanos(text) + 10**39)


def version(text: str) -> bytes:
    match = _VERSION.fullmatch(text)
    if not match:
        raise InputError(f"{quoted(text)} is not a semantic version")
    numbers = "".join(each.zfill(20) for each in match.group(1, 2, 3))
    parts = match[4].split(".") if match[4] else ()
    suffix = "".join(f"1{part:0>64}" if part.isdigit() else f"2{part} " for part in parts)
    return (numbers + (suffix or "3")).encode()


def _loose_version(text: str, normalize: bool) -> bytes:
    """As `v1.2` for 1.2.0."""
    if normalize and (short := re.fullmatch(r"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(.*)", text)):
        text = ".".join(str(int(each or 0)) for each in short.groups()[:3]) + short[4]
    return version(text)


def _nanos(value: bytes) -> int:
    return int(value) - 10**39


@cache
def _environment() -> Any:
    # Loaded only in a cluster that has a selector.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kinds = cel.Type

    def declare(name: str, result: Any, parameters: list[Any], run: Callable[..., Any]) -> Any:
        is_member = parameters[0] == kinds.BYTES
        return cel.FunctionDecl(name, [cel.Overload(name, result, parameters, is_member, run)])

    one, two = [kinds.BYTES], [kinds.BYTES, kinds.BYTES]
    functions = [
        declare("quantity", kinds.BYTES, [kinds.STRING], quantity),
        cel.FunctionDecl(
            "semver",
            [
                cel.Overload("semver", kinds.BYTES, [kinds.STRING], False, version),
                cel.Overload(
                    "loose", kinds.BYTES, [kinds.STRING, kinds.BOOL], False, _loose_version
                ),
            ],
        ),
        cel.FunctionDecl(
            "includes",
            [
                cel.Overload(f"includes{number}", kinds.BOOL, [kind, kind], True, operator.eq)
                for number, kind in enumerate((kinds.STRING, kinds.INT, kinds.BOOL, kinds.BYTES))
            ],
        ),
        declare("asInteger", kinds.INT, one, lambda q: _nanos(q) // 10**9),
        declare("isInteger", kinds.BOOL, one, lambda q: not _nanos(q) % 10**9),
        declare("asApproximateFloat", kinds.DOUBLE, one, lambda q: _nanos(q) / 10**9),
        declare("compareTo", kinds.INT, two, lambda a, b: (a > b) - (a < b)),
        declare("isGreaterThan", kinds.BOOL, two, lambda a, b: a > b),
        declare("isLessThan", kinds.BOOL, two, lambda a, b: a < b),
        declare("major", kinds.INT, one, lambda v: int(v[:20])),
        declare("minor", kinds.INT, one, lambda v: int(v[20:40])),
        declare("patch", kinds.INT, one, lambda v: int(v[40:60])),
    ]
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(
        variables={"device": kinds.DYN},
        extensions=[*extensions, cel.CelExtension("kubernetes", functions)],
    )
