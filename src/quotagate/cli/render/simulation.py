"""A study in the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as Bars

from quotagate.cli.render.terminal import fitted_table, heading, wrapped
from quotagate.common.processes import Progress
from quotagate.simulation.report import tables, verdict
from quotagate.simulation.report.wording import main_resource, titled
from quotagate.simulation.study.study import FIXED, Study

_MOST_QUOTAS_SHOWN = 5


@contextmanager
def progress_bars() -> Iterator[Callable[[str], Progress]]:
    console = Console(stderr=True)
    # No thread refreshes it, because the replays fork.
    quiet = not console.is_terminal
    with Bars(console=console, transient=True, auto_refresh=False, disable=quiet) as bars:

        def start_task(title: str) -> Progress:
            task = bars.add_task(title, total=1)
            return lambda done: bars.update(task, completed=done, refresh=True)

        yield start_task


def study_text(study: Study) -> str:
    return "\n\n".join(_sections(study))


def _sections(study: Study) -> Iterator[str]:
    yield wrapped(verdict.headline(study))
    yield _table(tables.comparison(study))
    if FIXED in study.results:
        for name in study.choices:
            yield "\n".join([heading(f"From fixed quotas to {name}"), *_for_whom(study, name)])
    for name, result in study.results.items():
        for who, quotas in (("Parents", result.parents), ("Quotas", result.quotas)):
            if result.total.waited_ever and len(quotas) > (who == "Parents"):
                worst = tables.longest_waits(quotas, _MOST_QUOTAS_SHOWN)
                yield from _titled(f"{who} that wait longest: {name}", worst)
    if study.proposal:
        resource = main_resource(study.trace.resources)
        header, rows = tables.proposal(study, resource, *study.proposal)
        part = ": the largest changes" if len(rows) > 2 * _MOST_QUOTAS_SHOWN else ""
        shown = tables.Table(header, rows[: 2 * _MOST_QUOTAS_SHOWN])
        yield from _titled(f"Proposed {titled(resource)}{part}", shown)
    if study.target:
        yield from _titled(f"Least capacity for a {study.target}", tables.least_capacities(study))
        yield from map(wrapped, tables.why_unmet(study))


def _for_whom(study: Study, regime: str) -> Iterator[str]:
    yield wrapped(next(verdict.sentences(study, regime)))
    worse = verdict.worse_off(study, regime)
    for team in worse[:_MOST_QUOTAS_SHOWN]:
        yield wrapped(f"{team.name} is worse off: {team.why}.", rest="  ")
    if others := ", ".join(team.name for team in worse[_MOST_QUOTAS_SHOWN:]):
        yield wrapped(f"Also worse off: {others}.", rest="  ")


def _titled(title: str, table: tables.Table) -> Iterator[str]:
    if table.rows:
        yield f"{heading(title)}\n{_table(table)}"


def _table(cells: tables.Table) -> str:
    header = [title.upper() for title in cells.header]
    return fitted_table(header, cells.rows, right=range(1, len(header)))
