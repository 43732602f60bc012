"""A study as one HTML page, which runs no script and loads nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from quotagate.common.durations import format_duration
from quotagate.common.units import counted
from quotagate.engine.model.amounts import Amounts
from quotagate.simulation.report import plots, tables, verdict
from quotagate.simulation.report.verdict import Team
from quotagate.simulation.report.wording import amount_text, titled
from quotagate.simulation.study.measures import Measures
from quotagate.simulation.study.study import ELASTIC, FIXED, Study


class Preface(NamedTuple):
    title: str
    note: str = ""
    warnings: Sequence[str] = ()
    # As flags.
    settings: Sequence[str] = ()


class _Quota(NamedTuple):
    """Its part of a table. The last two are by regime."""

    name: str
    pods: int
    owns: str
    against_fixed: dict[str, Team]
    cells: dict[str, list[str]]


def render_report(study: Study, preface: Preface) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "duration": format_duration, "titled": titled}
    results, owned = study.results.items(), study.owned()
    return templates.get_template("page.html").render(
        study=study,
        preface=preface,
        plots=plots,
        tables=tables,
        verdict=verdict,
        has_fixed=FIXED in study.results,
        parents=list(_quotas(study, {name: result.parents for name, result in results}, {})),
        quotas=list(_quotas(study, {name: result.quotas for name, result in results}, owned)),
    )


def _quotas(
    study: Study, regimes: Mapping[str, Mapping[str, Measures]], owned: Mapping[str, Amounts]
) -> Iterator[_Quota]:
    """Those that lose most against their fixed quota first or, with none, that wait longest."""
    teams = {
        regime: {team.name: team for team in verdict.compared(regimes[regime], regimes[FIXED])}
        for regime in study.choices
        if FIXED in regimes
    }
    for name in teams.get(ELASTIC) or tables.worst_first(*regimes.values()):
        owns = {r: owned[name][r] for r in study.trace.resources if r in owned.get(name, ())}
        yield _Quota(
            name,
            len(regimes[ELASTIC][name].waits),
            ", ".join(f"{amount_text(r, amount)} {titled(r)}" for r, amount in owns.items()),
            {regime: each[name] for regime, each in teams.items()},
            {regime: tables.quota_cells(each[name]) for regime, each in regimes.items()},
        )
