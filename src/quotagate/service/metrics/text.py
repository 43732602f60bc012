"""Prometheus' text format, for series that are read off the state at each scrape.

A quota has some forty. prometheus_client would take seconds over 10,000 quotas, in one piece, so
the text is written here, in pieces between which the caller can pause.
"""

from collections.abc import Iterable, Mapping

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def label_text(**labels: str) -> str:
    return ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in labels.items())


class Family:
    """One metric. Its name says whether it is a counter."""

    def __init__(self, name: str, meaning: str) -> None:
        kind = "counter" if name.endswith("_total") else "gauge"
        self.pieces = [f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n".encode()]
        self._name = name

    def add(self, value: float | str, **labels: str) -> "Family":
        named = f"{{{label_text(**labels)}}}" if labels else ""
        self.pieces.append(f"{self._name}{named} {value}\n".encode())
        return self

    def add_each(self, labels: str, values: Mapping[str, float], by: str = "resource") -> None:
        """A series for each key. `labels` are the others, from `label_text`."""
        if values:
            start = f'{self._name}{{{labels},{by}="'
            lines = [f'{start}{key.translate(_ESCAPES)}"}} {n}\n' for key, n in values.items()]
            self.pieces.append("".join(lines).encode())


def pieces_of(families: Iterable[Family]) -> list[bytes]:
    return [piece for family in families for piece in family.pieces]
