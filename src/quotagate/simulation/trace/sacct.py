"""Slurm's `sacct -P` output, as pods."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from quotagate.api.gpus import mig
from quotagate.api.gpus.table import GPU
from quotagate.api.quotas.quota import is_pod_resource
from quotagate.common.errors import InputError, quoted, within
from quotagate.engine.model.amounts import Amount, Amounts
from quotagate.engine.model.selectors import ANYWHERE, Placement
from quotagate.files.documents import Warn
from quotagate.simulation.trace.cells import Cells, on_nodes
from quotagate.simulation.trace.columns import Vocabulary, check_width
from quotagate.simulation.trace.gangs import split
from quotagate.simulation.trace.rows import Row
from quotagate.simulation.trace.sacct_bars import Bars
from quotagate.simulation.trace.tres import count, memory, parse_tres
from quotagate.simulation.trace.units import Units

T = TypeVar("T")

COMMAND = "sacct -aDPX -S START -o JobID,Account,Submit,Eligible,Elapsed,AllocTRES,Timelimit"
_WITHOUT = f"export without such columns, as in `{COMMAND}`"

# The titles of each field, best first. Our own name is there only by --column.
_TITLES = {
    "name": ("name", "jobid", "jobidraw", "jobname"),
    "quota": ("quota", "account"),
    "submit": ("submit", "eligible"),
    "eligible": ("eligible",),
    "duration": ("duration", "elapsed", "elapsedraw"),
    "max-run-time": ("max-run-time", "timelimit", "timelimitraw"),
    "member": ("member", "user"),
    "allocated": ("alloctres",),
    "requested": ("reqtres",),
    "id": ("jobid", "jobidraw"),
    "start": ("start",),
    "end": ("end",),
    "nodes": ("nnodes", "allocnodes", "reqnodes"),
    "cpus": ("alloccpus", "ncpus", "reqcpus"),
    "mem": ("reqmem",),
    "gres": ("allocgres",),
}
_AMOUNTS = {"allocated", "requested", "cpus", "mem", "gres"}
_SPELLED = {"quota": "Account", "submit": "Submit", "duration": "Elapsed"}
_EMPTY_IN_STEPS = ("timelimit", "timelimitraw", "user", "partition", "reqtres")
_NO_TIME = ("", "Unknown", "None")
# Slurm's own bookkeeping, which no job asks for.
_NOT_REQUESTS = ("billing", "energy", "vmem", "pages", "fs/disk", "gres/gpumem", "gres/gpuutil")
# As in 41.batch or 41.0, where a spreadsheet may have put a comma.
_STEP = re.compile(r"\.|^[0-9]+,")
# As in gpu:2 or gpu:a100:2.
_GRES_COUNT = re.compile(r":(?=[0-9]+$)")
_COUNTED = {
    "steps": "skipped {} of the lines, which are steps of a job",
    "idle": "skipped {} of the jobs, which never ran",
    "held": "{} of the jobs could not start when submitted, so they arrive at their Eligible time",
    "gangs": "{} of the jobs ran on several nodes: each is a gang, one pod a node",
}


class _Tres(NamedTuple):
    requests: Amounts
    nodes: int
    gpu_types: tuple[str, ...]


def is_sacct(titles: Sequence[str]) -> bool:
    found = {title.lower() for title in titles}
    return bool(found & {"alloctres", "reqtres"}) or (
        "jobid" in found and bool(found & {"account", "elapsed"})
    )


def missing_fields(titles: Sequence[str]) -> list[str]:
    found = set(_positions(titles))
    if found >= {"start", "end"}:
        found |= {"duration"}
    missing = [title for field, title in _SPELLED.items() if field not in found]
    has_amounts = found & _AMOUNTS or (is_sacct(titles) and resource_columns(titles))
    return missing if has_amounts else [*missing, "AllocTRES or NCPUS"]


def resource_columns(titles: Sequence[str], named: Collection[str] = ()) -> dict[str, int]:
    """Those that have Kubernetes' names, by themselves or by --column."""
    lower = enumerate(title.lower() for title in titles)
    return {title: at for at, title in lower if is_pod_resource(title) or title in named}


def _positions(titles: Sequence[str]) -> dict[str, int]:
    at = {title.lower(): position for position, title in enumerate(titles)}
    return {
        field: next(at[title] for title in spellings if title in at)
        for field, spellings in _TITLES.items()
        if at.keys() & spellings
    }


class Sacct:
    def __init__(self, header: list[str], words: Vocabulary, cells: Cells, warn: Warn) -> None:
        titles = words.renamed(header)
        self._titles, self._flavors, self._cells, self._warn = titles, words.flavors, cells, warn
        self._at = _positions(titles)
        if "submit" in words.titles:
            self._at.pop("eligible", None)
        self._columns = resource_columns(titles, words.resources)
        written = {field: header[at] for field, at in (self._at | self._columns).items()}
        self._units = Units(written, self._columns, words.units)
        self._used = {*self._at.values(), *self._columns.values()}
        # A job's name changes no result, so it does not matter where that one ends.
        deciding = {at for field, at in (self._at | self._columns).items() if field != "name"}
        self._bars = Bars(header if cells.delimiter == "|" else (), deciding)
        lower = [title.lower() for title in titles]
        self._width = max(at for at, title in enumerate(titles) if title) + 1
        self._empty_in_steps = [at for at, title in enumerate(lower) if title in _EMPTY_IN_STEPS]
        in_minutes = written.get("max-run-time", "").lower() == "timelimitraw"
        self._limit_unit = self._units.seconds("max-run-time", 60 if in_minutes else 1)
        self._tres = cache(self._parse_tres)
        self._resources: set[str] = set()
        self._unknown: set[str] = set()
        self._counts: Counter[str] = Counter()

    @property
    def resources(self) -> list[str]:
        return sorted(self._resources)

    def rows(self, line: int, record: list[str]) -> list[Row]:
        record = self._aligned(record)
        texts = self._texts(record)
        if self._is_step(texts, record):
            self._counts["steps"] += 1
            return []
        duration = self._duration(texts)
        requests, nodes = self._size(texts, record) if duration > 0 else ({}, 0)
        if not requests:
            self._counts["idle"] += 1
            return []
        if not texts["quota"]:
            raise InputError(
                f"{self._title('quota')} is empty; to take teams from another column, "
                "give --column quota=User or the like"
            )
        submit = self._submit(texts)
        self._resources.update(requests)
        job = Row(
            *(line, texts.get("name") or f"job-{line}", texts["quota"], submit, duration, requests),
            max_run_time=self._limit(texts, duration),
            placement=self._placement(texts),
            member=texts.get("member", ""),
        )
        self._counts["gangs"] += nodes > 1
        return split(job, nodes)

    def finish(self) -> None:
        for key, said in _COUNTED.items():
            if self._counts[key]:
                self._warn(said.format(f"{self._counts[key]:,}"))
        if not self._at.keys() & {"allocated", "requested", "gres"} and GPU not in self._columns:
            self._warn(f"with no AllocTRES, no job has a GPU; export with `{COMMAND}`")
        if self._unknown:
            self._warn(f"skipped these TRES: {', '.join(sorted(self._unknown)[:10])}")
        if unused := [t for at, t in enumerate(self._titles) if t and at not in self._used]:
            self._warn(f"skipped these columns: {', '.join(unused)}")
        if "id" not in self._at and not self._empty_in_steps:
            self._warn("with no JobID, a job step looks like a job: export with `sacct -X`")

    def _title(self, field: str) -> str:
        return self._titles[self._at[field]]

    def _texts(self, record: list[str]) -> dict[str, str]:
        return {field: record[at] for field, at in self._at.items()}

    def _read(self, field: str, texts: dict[str, str], parse: Callable[[str], T]) -> T:
        try:
            return parse(texts[field])
        except InputError as error:
            raise InputError(f"{self._title(field)}: {error}") from None

    def _aligned(self, record: list[str]) -> list[str]:
        if reading := self._bars.read(record):
            cells = reading.cells
            if reading.is_in_doubt and not _STEP.search(self._texts(cells).get("id", "")):
                raise InputError(f"a | in {self._bars.suspects} could belong to either; {_WITHOUT}")
            return cells
        try:
            check_width(record, self._width)
        except InputError as error:
            if not self._bars.suspects:
                raise
            cause = f"a line break or | in {self._bars.suspects} is the likely cause"
            raise InputError(f"{error}: {cause}; {_WITHOUT}") from None
        return record

    def _moment(self, field: str, texts: dict[str, str]) -> float:
        unit = self._units.seconds(field)
        return self._read(field, texts, lambda text: self._cells.moment(text, unit))

    def _submit(self, texts: dict[str, str]) -> float:
        """A job that waited for another, a hold or a begin time did not wait for room."""
        submit = self._moment("submit", texts)
        if texts.get("eligible", "") in (*_NO_TIME, texts["submit"]):
            return submit
        eligible = self._moment("eligible", texts)
        self._counts["held"] += eligible > submit
        return max(submit, eligible)

    def _size(self, texts: dict[str, str], record: list[str]) -> tuple[Amounts, int]:
        """What the whole job asks for, and on how many nodes."""
        field = next((each for each in ("allocated", "requested") if texts.get(each)), None)
        requests, nodes, _ = self._read(field, texts, self._tres) if field else _Tres({}, 0, ())
        if not nodes and texts.get("nodes"):
            nodes = self._read("nodes", texts, count)
        if not field:
            requests = self._without_tres(texts, nodes)
        for name, at in self._columns.items():
            with within(name):
                amount = self._cells.amount(record[at], name, self._units.suffix(name))
            requests = {r: n for r, n in {**requests, name: amount}.items() if n}
        return requests, nodes

    def _without_tres(self, texts: dict[str, str], nodes: int) -> Amounts:
        cpus = self._read("cpus", texts, count) if texts.get("cpus") else 0
        requests: dict[str, Amount] = {"cpu": 1000 * cpus}
        if texts.get("mem"):
            requests["memory"] = self._read("mem", texts, lambda t: _job_memory(t, cpus, nodes))
        if texts.get("gres"):
            requests |= self._read("gres", texts, lambda text: self._tres(_as_tres(text)).requests)
        return {name: amount for name, amount in requests.items() if amount}

    def _is_step(self, texts: dict[str, str], record: list[str]) -> bool:
        if "id" in texts:
            return bool(_STEP.search(texts["id"]))
        return bool(self._empty_in_steps) and not any(record[at] for at in self._empty_in_steps)

    def _duration(self, texts: dict[str, str]) -> float:
        if "duration" in texts:
            unit = self._units.seconds("duration")
            return self._read("duration", texts, lambda text: self._cells.duration(text, unit))
        if texts["start"] in _NO_TIME or texts["end"] in _NO_TIME:
            return 0
        return self._moment("end", texts) - self._moment("start", texts)

    def _limit(self, texts: dict[str, str], duration: float) -> float | None:
        if "max-run-time" not in texts:
            return None
        with within(self._title("max-run-time")):
            limit = self._cells.time_limit(texts["max-run-time"], self._limit_unit)
        # Slurm ends a job some seconds after its limit, and those seconds were used too.
        return limit and max(limit, duration)

    def _placement(self, texts: dict[str, str]) -> Placement:
        """The type that a job got says nothing of what it would accept; only its request does."""
        if not self._flavors or not texts.get("requested"):
            return ANYWHERE
        types = self._read("requested", texts, self._tres).gpu_types
        flavor = self._flavors.get(types[0]) if len(types) == 1 else None
        return on_nodes(ANYWHERE, flavor.node_labels) if flavor else ANYWHERE

    def _parse_tres(self, text: str) -> _Tres:
        requests, nodes, typed, others = parse_tres(text)
        self._unknown.update(name for name in others if name not in _NOT_REQUESTS)
        # Where both are listed, the plain count includes the typed ones.
        requests.setdefault(GPU, sum(typed.values()))
        for kind, gpus in typed.items():
            # Slurm counts a MIG slice as a GPU.
            requests[GPU] -= gpus * (1 - (mig.share_of(kind) or 1))
        return _Tres({name: n for name, n in requests.items() if n}, nodes or 0, tuple(typed))


def _job_memory(text: str, cpus: int, nodes: int) -> Amount:
    """Before Slurm 21.08, ReqMem ends in c or n: for each CPU, or each node."""
    if text == "0?":
        return 0
    if text[-1] not in "cn":
        return memory(text)
    times, column = (cpus, "NCPUS") if text[-1] == "c" else (nodes, "NNodes")
    if not times:
        raise InputError(f"{quoted(text)} must be multiplied by {column}: export that too")
    return memory(text[:-1]) * times


def _as_tres(gres: str) -> str:
    items = (_GRES_COUNT.sub("=", item) for item in gres.split(","))
    return ",".join(f"gres/{item}" if "=" in item else f"gres/{item}=1" for item in items)
