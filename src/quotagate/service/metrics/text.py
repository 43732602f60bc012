"""Prometheus' text format, for series that are read off the state at each scrape.

A quota has some forty. prometheus_client would take seconds over 10,000 quotas, in one piece, so
the text is written here, in pieces between which the caller can pause.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping

_TEXTS_A_PIECE = 200
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def label_text(**labels: str) -> str:
    return ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in labels.items())


class Family:
    """One metric. Its name says whether it is a counter.

    Its series must be sent together, so all are kept until the last quota has been read. For 10,000
    quotas that is 60 MB of text, so it is kept compressed.
    """

    def __init__(self, name: str, meaning: str) -> None:
        kind = "counter" if name.endswith("_total") else "gauge"
        self._name = name
        self._compressed: list[bytes] = []
        self._recent = [f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"]

    def pieces(self) -> Iterator[bytes]:
        yield from map(zlib.decompress, self._compressed)
        yield "".join(self._recent).encode()

    def add(self, value: float | str, **labels: str) -> "Family":
        named = f"{{{label_text(**labels)}}}" if labels else ""
        self._write(f"{self._name}{named} {value}\n")
        return self

    def add_each(self, labels: str, values: Mapping[str, float], by: str = "resource") -> None:
        """A series for each key. `labels` are the others, from `label_text`."""
        if values:
            start = f'{self._name}{{{labels},{by}="'
            lines = [f'{start}{key.translate(_ESCAPES)}"}} {n}\n' for key, n in values.items()]
            self._write("".join(lines))

    def _write(self, text: str) -> None:
        if len(self._recent) == _TEXTS_A_PIECE:
            self._compressed.append(zlib.compress("".join(self._recent).encode(), level=1))
            self._recent.clear()
        self._recent.append(text)


def pieces_of(families: Iterable[Family]) -> list[bytes]:
    return [piece for family in families for piece in family.pieces()]
