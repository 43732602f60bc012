"""Slurm's `sacct -P` output, as pods."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from quotagate.api.gpus import mig
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.quantities import parse_quantity
from quotagate.engine.model.amounts import Amount, Amounts, add_to
from quotagate.engine.model.selectors import ANYWHERE, Placement
from quotagate.files.documents import Warn
from quotagate.simulation.trace.cells import Cells, on_nodes
from quotagate.simulation.trace.columns import GPU, Vocabulary, check_width
from quotagate.simulation.trace.gangs import split
from quotagate.simulation.trace.rows import Row

COMMAND = "sacct -aPX -S START -o JobID,Account,Submit,Elapsed,AllocTRES,Timelimit"

# The titles of each field, best first. Our own name is there only by --column.
_TITLES = {
    "name": ("name", "jobid", "jobidraw", "jobname"),
    "quota": ("quota", "account"),
    "submit": ("submit",),
    "duration": ("duration", "elapsed", "elapsedraw"),
    "max-run-time": ("max-run-time", "timelimit", "timelimitraw"),
    "member": ("member", "user"),
    "allocated": ("alloctres",),
    "requested": ("reqtres",),
    "id": ("jobid", "jobidraw"),
    "start": ("start",),
    "end": ("end",),
    "nodes": ("nnodes", "allocnodes"),
}
_SPELLED = {"quota": "Account", "submit": "Submit", "duration": "Elapsed"}
_EMPTY_IN_STEPS = ("timelimit", "timelimitraw", "user", "partition", "reqtres")
_NO_TIME = ("", "Unknown", "None")
# Slurm's own bookkeeping, which no job asks for.
_NOT_REQUESTS = ("billing", "energy", "vmem", "pages", "fs/disk", "gres/gpumem", "gres/gpuutil")
_MEMORY = re.compile(r"([0-9.]+)([KMGTP]?)")
# As in 41.batch or 41.0, where a spreadsheet may have put a comma.
_STEP = re.compile(r"\.|^[0-9]+,")
_COUNT = re.compile(r"([0-9]{1,9})(K?)")


class _Tres(NamedTuple):
    requests: Amounts
    nodes: int
    gpu_types: tuple[str, ...]


def is_sacct(titles: Sequence[str]) -> bool:
    found = {title.lower() for title in titles}
    return bool(found & {"alloctres", "reqtres"}) or found >= {"jobid", "account"}


def missing_fields(titles: Sequence[str]) -> list[str]:
    found = set(_positions(titles))
    if found >= {"start", "end"}:
        found |= {"duration"}
    missing = [title for field, title in _SPELLED.items() if field not in found]
    return missing if found & {"allocated", "requested"} else [*missing, "AllocTRES"]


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
        lower = [title.lower() for title in titles]
        self._width = max(at for at, title in enumerate(titles) if title) + 1
        self._empty_in_steps = [at for at, title in enumerate(lower) if title in _EMPTY_IN_STEPS]
        self._limit_unit = 60 if "timelimitraw" in lower and "timelimit" not in lower else 1
        self._tres = cache(self._parse_tres)
        self._resources: set[str] = set()
        self._unknown: set[str] = set()
        self._counts: Counter[str] = Counter()

    @property
    def resources(self) -> list[str]:
        return sorted(self._resources)

    def rows(self, line: int, record: list[str]) -> list[Row]:
        check_width(record, self._width)
        texts = {field: record[at] for field, at in self._at.items()}
        if self._is_step(texts, record):
            self._counts["steps"] += 1
            return []
        duration, tres = self._duration(texts), texts.get("allocated") or texts.get("requested")
        if duration <= 0 or not tres:
            self._counts["idle"] += 1
            return []
        if not texts["quota"]:
            raise InputError(
                f"{self._title('quota')} is empty; to take teams from another column, "
                "give --column quota=User or the like"
            )
        with within(self._title("submit")):
            submit = self._cells.moment(texts["submit"])
        with within(self._title("allocated" if texts.get("allocated") else "requested")):
            requests, nodes, _ = self._tres(tres)
        self._resources.update(requests)
        job = Row(
            *(line, texts.get("name") or f"job-{line}", texts["quota"], submit, duration, requests),
            max_run_time=self._limit(texts, duration),
            placement=self._placement(texts),
            member=texts.get("member", ""),
        )
        if not nodes and texts.get("nodes"):
            with within(self._title("nodes")):
                nodes = _count(texts["nodes"])
        self._counts["gangs"] += nodes > 1
        return split(job, nodes)

    def finish(self) -> None:
        if count := self._counts["steps"]:
            self._warn(f"skipped {count:,} of the lines, which are steps of a job")
        if count := self._counts["idle"]:
            self._warn(f"skipped {count:,} of the jobs, which never ran")
        if count := self._counts["gangs"]:
            self._warn(
                f"{count:,} of the jobs ran on several nodes: each is a gang, one pod a node"
            )
        if self._unknown:
            self._warn(f"skipped these TRES: {', '.join(sorted(self._unknown)[:10])}")
        used = {*self._at.values()}
        if unused := [title for at, title in enumerate(self._titles) if title and at not in used]:
            self._warn(f"skipped these columns: {', '.join(unused)}")
        if "id" not in self._at and not self._empty_in_steps:
            self._warn("with no JobID, a job step looks like a job: export with `sacct -X`")

    def _title(self, field: str) -> str:
        return self._titles[self._at[field]]

    def _is_step(self, texts: dict[str, str], record: list[str]) -> bool:
        if "id" in texts:
            return bool(_STEP.search(texts["id"]))
        return bool(self._empty_in_steps) and not any(record[at] for at in self._empty_in_steps)

    def _duration(self, texts: dict[str, str]) -> float:
        if "duration" in texts:
            with within(self._title("duration")):
                return self._cells.duration(texts["duration"])
        if texts["start"] in _NO_TIME or texts["end"] in _NO_TIME:
            return 0
        with within("Start and End"):
            return self._cells.moment(texts["end"]) - self._cells.moment(texts["start"])

    def _limit(self, texts: dict[str, str], duration: float) -> float | None:
        if "max-run-time" not in texts:
            return None
        with within(self._title("max-run-time")):
            limit = self._cells.time_limit(texts["max-run-time"])
        # Slurm ends a job some seconds after its limit, and those seconds were used too.
        return limit and max(limit * self._limit_unit, duration)

    def _placement(self, texts: dict[str, str]) -> Placement:
        """The type that a job got says nothing of what it would accept; only its request does."""
        if not self._flavors or not texts.get("requested"):
            return ANYWHERE
        with within(self._title("requested")):
            types = self._tres(texts["requested"]).gpu_types
        flavor = self._flavors.get(types[0]) if len(types) == 1 else None
        return on_nodes(ANYWHERE, flavor.node_labels) if flavor else ANYWHERE

    def _parse_tres(self, text: str) -> _Tres:
        requests: dict[str, Amount] = {}
        typed: dict[str, int] = {}
        nodes = 0
        for item in text.split(","):
            name, equals, value = item.strip().partition("=")
            if not equals or text.endswith("+"):
                raise InputError(f"{quoted(text)} is cut short or is no list like cpu=8,mem=64G")
            with within(name):
                if name == "cpu":
                    requests[name] = 1000 * _count(value)
                elif name == "mem":
                    requests["memory"] = _memory(value)
                elif name == "node":
                    nodes = _count(value)
                elif name == "gres/gpu":
                    requests[GPU] = _count(value)
                elif name.startswith("gres/gpu:"):
                    add_to(typed, {name.partition(":")[2].lower(): _count(value)})
                elif name not in _NOT_REQUESTS:
                    self._unknown.add(name)
        # Where both are listed, the plain count includes the typed ones.
        requests.setdefault(GPU, sum(typed.values()))
        for kind, count in typed.items():
            # Slurm counts a MIG slice as a GPU.
            requests[GPU] -= count * (1 - (mig.share_of(kind) or 1))
        return _Tres({name: n for name, n in requests.items() if n}, nodes, tuple(typed))


def _count(text: str) -> int:
    if not (match := _COUNT.fullmatch(text)):
        raise InputError(f"{quoted(text)} is not a whole number; export with `sacct --noconvert`")
    return int(match[1]) * (1024 if match[2] else 1)


def _memory(text: str) -> Amount:
    """Slurm counts in powers of 1024, and in megabytes where it gives no unit."""
    if not (match := _MEMORY.fullmatch(text)):
        raise InputError(f"{quoted(text)} is not an amount of memory, such as 64G")
    return parse_quantity(f"{match[1]}{match[2] or 'M'}i", "memory")
