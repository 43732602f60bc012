"""The unit that a column's title gives to its plain numbers, as in "Runtime (hours)"."""

import re

from quotagate.engine.model.amounts import is_bytes

_TIMES = ("submit", "start", "end", "duration", "max-run-time")
_SECONDS = {
    word: seconds
    for seconds, words in (
        (0.001, "ms millis milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for word in words.split()
}
_CORES = {"core": "", "cores": "", "m": "m", "millicores": "m"}
_BYTES = {"b": "", "bytes": "", "kb": "k", "mb": "M", "gb": "G", "tb": "T"}
_BYTES |= {f"{size.lower()}i{end}": f"{size}i" for size in "KMGT" for end in ("", "b")}
_LAST_WORD = re.compile(r"[\s_(\[-]([a-z]+)[\s)\]]*$")
_BRACKETS = re.compile(r"\s*[(\[]\s*[A-Za-z]+\s*[)\]]$")


def seconds_in(title: str) -> float:
    return _SECONDS.get(_last_word(title), 1)


def suffix_in(title: str, resource: str) -> str:
    """That of a Kubernetes quantity."""
    return _suffixes(resource).get(_last_word(title), "")


def without_unit(title: str) -> str:
    """`duration (h)` is `duration`, but `cpu (hours)` is no request."""
    name = _BRACKETS.sub("", title).lower()
    units = _SECONDS if name in _TIMES else _suffixes(name)
    return name if name != title.lower() and _last_word(title) in units else title


def _suffixes(resource: str) -> dict[str, str]:
    return _CORES if resource == "cpu" else _BYTES if is_bytes(resource) else {}


def _last_word(title: str) -> str:
    found = _LAST_WORD.search(title.lower()[-30:])
    return found[1] if found else ""
