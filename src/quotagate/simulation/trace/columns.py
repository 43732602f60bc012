"""What the columns of a trace mean, and the pod that each line is."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

from quotagate.api.gpus.table import GPU
from quotagate.api.quotas.quota import NATIVE_RESOURCES, is_pod_resource
from quotagate.common.errors import InputError, closest, did_you_mean, quoted
from quotagate.common.units import whole_unit
from quotagate.engine.model.amounts import Amounts, is_bytes
from quotagate.engine.model.objects import Flavor
from quotagate.engine.model.selectors import Placement
from quotagate.files.documents import Warn
from quotagate.simulation.trace.cells import Cells, node_selector, on_nodes
from quotagate.simulation.trace.gangs import repeat
from quotagate.simulation.trace.rows import Row
from quotagate.simulation.trace.units import Units, without_unit

REQUIRED = ("name", "quota", "submit", "duration")
_OPTIONAL = (
    *("priority", "gang", "workers", "max-run-time"),
    *("node-selector", "flavor", "topology", "member"),
)
FIELDS = (*REQUIRED, *_OPTIONAL)
# Together they stand in for a duration.
RUN = ("start", "end")

_RESOURCE_NAME = re.compile(r"[\w./-]{1,317}")
# As in gpu_model or GPU hours.
_NO_COUNT = re.compile("model|type|name|spec|time|sec|hour|mem|util|usage")
_WORKERS = re.compile("worker|replica|inst(ance)?s?_?(num|count)")
_SPLIT_NUMBER = re.compile(r"^[1-9][0-9]{0,2}(\n[0-9]{3})+(\.[0-9]+)?$", re.MULTILINE)


class Vocabulary(NamedTuple):
    """What the flags and the quotas' files tell about a trace's words."""

    # Those that quotas or the capacity name.
    resources: Collection[str] = ()
    # From --column: the title that the file has for each of our columns.
    titles: Mapping[str, str] = MappingProxyType({})
    flavors: Mapping[str, Flavor] = MappingProxyType({})
    # From --decimal: "point" or "comma".
    decimal: str | None = None
    # From --unit: by our name of a column or the file's, in lower case.
    units: Mapping[str, str] = MappingProxyType({})

    def renamed(self, titles: Sequence[str]) -> list[str]:
        ours = {theirs.lower(): name for name, theirs in self.titles.items()}
        # A column that has our name, while another is meant by it, must not be taken for it.
        names = {name: f"{name} (replaced by --column)" for name in self.titles} | ours
        taken = {*self.titles, *map(str.lower, titles)}

        def plain(title: str) -> str:
            return title if (name := without_unit(title)) in taken else name

        return [names.get(title.lower()) or plain(title) for title in titles]


def parse_titles(pairs: Sequence[str], resources: Collection[str]) -> dict[str, str]:
    known = (*FIELDS, *RUN, *NATIVE_RESOURCES, *resources)
    titles: dict[str, str] = {}
    for pair in pairs:
        name, _, title = (part.strip() for part in pair.partition("="))
        if not title:
            raise InputError(f"{quoted(pair)}: write our name and then yours, as in quota=Team")
        if name not in known and not is_pod_resource(name):
            hint = f"; did you mean {title}={name}?" if title in known else _hint(name, known)
            raise InputError(f"{quoted(name)} is not a column that a trace can have{hint}")
        if name in titles or title.lower() in map(str.lower, titles.values()):
            raise InputError(f"{quoted(pair)}: each column can be named only once")
        titles[name] = title
    return titles


def missing_columns(titles: Sequence[str]) -> list[str]:
    found = {title.lower() for title in titles}
    if found.issuperset(RUN):
        found.add("duration")
    return [name for name in REQUIRED if name not in found]


class Columns:
    def __init__(self, header: list[str], words: Vocabulary, cells: Cells, warn: Warn) -> None:
        titles = words.renamed(header)
        self._at = _positions(titles, words, warn)
        self._flavors, self._cells, self._warn = words.flavors, cells, warn
        self.resources = sorted(self._at.keys() - {*FIELDS, *RUN})
        if not self.resources:
            raise InputError(
                f"no column is a resource, such as cpu, memory or {GPU}; "
                f"name yours as in --column {GPU}=GPUs"
            )
        self._width = max(at for at, title in enumerate(titles) if title) + 1
        self._titled = len(titles)
        self._needed = [name for name in (*REQUIRED, *RUN) if name in self._at]
        readers: dict[str, Callable[[str], Any]] = {
            "priority": cells.priority,
            "workers": cells.workers,
            "node-selector": node_selector,
        }
        written = {name: header[at] for name, at in self._at.items()}
        units = Units(written, self.resources, words.units)
        times = {"duration": cells.duration, "max-run-time": cells.time_limit}
        for name in ("submit", *RUN, *times):
            read = times.get(name, cells.moment)
            readers[name] = partial(read, unit=units.seconds(name))
        for name in self.resources:
            readers[name] = partial(cells.amount, resource=name, unit=units.suffix(name))
        self._readers = {name: cache(read) for name, read in readers.items()}
        self._shapes: dict[tuple[str, ...], Amounts] = {}
        self._tiny: dict[str, tuple[int, str]] = {}

    def rows(self, line: int, record: list[str]) -> list[Row]:
        if len(record) > self._titled:
            _check_for_split_number(record, self._titled)
        check_width(record, self._width)
        texts = {name: record[at] for name, at in self._at.items()}
        for name in self._needed:
            if not texts[name]:
                raise InputError(f"{name} is empty, in the row that starts {quoted(record[0])}")
        submit = self._read("submit", texts)
        if "duration" in texts:
            duration = self._read("duration", texts)
        else:
            duration = self._read("end", texts) - self._read("start", texts)
        if submit + duration <= submit:
            raise InputError("duration must be above 0")
        row = Row(
            *(line, texts["name"], texts["quota"], submit, duration, self._requests(line, texts)),
            priority=self._read("priority", texts),
            gang=texts.get("gang") or None,
            max_run_time=self._read("max-run-time", texts),
            placement=self._placement(texts),
            topology=texts.get("topology") or None,
            member=texts.get("member", ""),
        )
        return repeat(row, self._read("workers", texts))

    def finish(self) -> None:
        for resource, (line, text) in self._tiny.items():
            self._warn(
                f"line {line}: {resource}: {quoted(text)} has no unit, so it is {text} bytes; "
                f"did you mean {text}Gi or {text}Mi?"
            )
        if text := self._cells.minutes_and_seconds:
            self._warn(
                f"a duration such as {text} is read as minutes and seconds, as in Slurm; "
                f"for hours and minutes, write {text}:00"
            )

    def _requests(self, line: int, texts: dict[str, str]) -> Amounts:
        shape = tuple(texts[name] for name in self.resources)
        if shape not in self._shapes:
            self._shapes[shape] = {r: n for r in self.resources if (n := self._read(r, texts))}
            for name, amount in self._shapes[shape].items():
                if is_bytes(name) and amount < whole_unit(name) and texts[name][-1].isdigit():
                    self._tiny.setdefault(name, (line, texts[name]))
        return self._shapes[shape]

    def _placement(self, texts: dict[str, str]) -> Placement:
        placement: Placement = self._read("node-selector", texts)
        if not (name := texts.get("flavor")):
            return placement
        if name not in self._flavors:
            hint = did_you_mean(name, self._flavors)
            raise InputError(f"flavor: no Flavor is named {quoted(name)}{hint}")
        return on_nodes(placement, self._flavors[name].node_labels)

    def _read(self, column: str, texts: dict[str, str]) -> Any:
        try:
            return self._readers[column](texts.get(column, ""))
        except InputError as error:
            raise InputError(f"{column}: {error}") from None


def check_width(record: list[str], width: int) -> None:
    if len(record) < width or any(record[width:]):
        raise InputError(f"it has {len(record)} cells, but the header has {width}")


def _check_for_split_number(record: list[str], width: int) -> None:
    """With empty cells at its end, such a row would pass for one with stray delimiters."""
    if split := _SPLIT_NUMBER.search("\n".join(record)):
        number = split[0].replace("\n", ",")
        raise InputError(
            f"it has {len(record)} cells, but the header has {width}; if {number} is one number, "
            "save it with no thousands separator"
        )


def _positions(titles: list[str], words: Vocabulary, warn: Warn) -> dict[str, int]:
    fields = FIELDS if "duration" in map(str.lower, titles) else (*FIELDS, *RUN)
    known = {name.lower(): name for name in (*NATIVE_RESOURCES, *words.resources, *fields)}
    positions: dict[str, int] = {}
    skipped = []
    for at, title in enumerate(titles):
        name = known.get(title.lower())
        if name is None and is_pod_resource(title) and _RESOURCE_NAME.fullmatch(title):
            name = title.lower()
        if name in positions:
            raise InputError(f"the column {name} appears twice")
        if name == "flavor" and not words.flavors:
            warn("skipped the column flavor, because --quotas has no Flavor")
        elif name:
            positions[name] = at
        elif title:
            skipped.append(title)
    for title in skipped:
        meant, hint = _meant(title, known.values()), ""
        if meant and meant not in positions:
            hint = f"; did you mean {meant}? Then give --column {quoted(f'{meant}={title}')}"
        warn(f"skipped the column {quoted(title)}, which names no resource{hint}")
    return positions


def _hint(title: str, known: Collection[str]) -> str:
    meant = _meant(title, known)
    return f"; did you mean {meant}?" if meant else ""


def _meant(title: str, known: Collection[str]) -> str | None:
    # By spelling alone, GPU is nearest to cpu.
    if "gpu" in title.lower():
        if _NO_COUNT.search(title.lower()):
            return None
        return next((name for name in sorted(known) if name.endswith("/gpu")), GPU)
    return "workers" if _WORKERS.search(title.lower()) else closest(title, known)
