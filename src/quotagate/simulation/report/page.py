"""A study as one HTML page, which runs no script and loads nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

from quotagate.common.durations import format_duration
from quotagate.simulation.report import plots, tables, verdict
from quotagate.simulation.report.wording import counted, titled
from quotagate.simulation.study.measures import Measures
from quotagate.simulation.study.study import ELASTIC, FIXED, Study

# The others that are worse off are only named, to keep to the first screen.
_TEAMS_EXPLAINED = 3


class Preface(NamedTuple):
    title: str
    note: str = ""
    warnings: Sequence[str] = ()
    # As flags.
    settings: Sequence[str] = ()


def render_report(study: Study, preface: Preface) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    verdicts = "".join(_verdict(study, name) for name in study.choices)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(preface.title)}: quotagate simulation</title>
<style>{style}</style>
<h1>{escape(preface.title)}</h1>
<p>{escape(verdict.headline(study))}. {escape(preface.note)}</p>
{_warning_count(preface.warnings)}
<div class="columns">{verdicts}</div>
{_warnings(preface.warnings)}
<div class="columns">
<section><h2>Side by side</h2>{_table(tables.comparison(study))}</section>
<section><h2>What was replayed</h2>{_assumptions(study, preface.settings)}</section>
</div>
{_least_capacity(study)}
{_charts("Use over time", plots.use_charts(study))}
{_charts("Waits and evictions", plots.wait_charts(study))}
{_by_quota(study, "Parents, with all below them", {n: r.parents for n, r in study.results.items()})}
{_by_quota(study, "Quotas, the worst off first", {n: r.quotas for n, r in study.results.items()})}
{_proposal(study)}
</html>
"""


def _items(texts: Iterable[str]) -> str:
    return "".join(f"<li>{escape(text)}</li>" for text in texts)


def _warning_count(warnings: Sequence[str]) -> str:
    count = counted(len(warnings), "warning")
    return f'<p class="alert">This run has {count}, listed below.</p>' if warnings else ""


def _warnings(warnings: Sequence[str]) -> str:
    items = _items(warnings)
    return f'<section class="warnings"><h2>Warnings</h2><ul>{items}</ul></section>' if items else ""


def _verdict(study: Study, regime: str) -> str:
    title = f"From fixed quotas to {regime}" if FIXED in study.results else f"With {regime} quotas"
    worse = verdict.worse_off(study, regime)
    named = "".join(
        f'<li><b class="worse">{escape(team.name)} is worse off:</b> {escape(team.why)}.</li>'
        for team in worse[:_TEAMS_EXPLAINED]
    )
    if others := ", ".join(team.name for team in worse[_TEAMS_EXPLAINED:]):
        named += f'<li><b class="worse">Also worse off:</b> {escape(others)}.</li>'
    items = _items(verdict.sentences(study, regime)) + named
    return f'<section class="verdict {regime}"><h2>{title}</h2><ul>{items}</ul></section>'


def _row(first: str, cells: Iterable[str], kind: str = "") -> str:
    figures = "".join(f"<td>{_breakable(escape(cell))}</td>" for cell in cells)
    return f'<tr><th scope="row" class="{kind}">{escape(first)}</th>{figures}</tr>\n'


def _breakable(figure: str) -> str:
    """On a phone, millions may take two lines rather than push a column off the screen."""
    return figure.replace(",", ",<wbr>") if figure.count(",") > 1 else figure


def _head(titles: Iterable[str]) -> str:
    cells = "".join(f'<th scope="col">{escape(title)}</th>' for title in titles)
    return f"<thead><tr>{cells}</tr></thead>"


def _table(table: tables.Table) -> str:
    body = "".join(_row(first, rest) for first, *rest in table.rows)
    return f"<table>{_head(table.header)}<tbody>{body}</tbody></table>"


def _charts(title: str, charts: Iterable[str]) -> str:
    return f'<h2>{title}</h2><div class="columns">{"".join(charts)}</div>'


def _assumptions(study: Study, settings: Sequence[str]) -> str:
    policy = study.policy
    terms = "".join(
        f'<dt class="{n}">{n}</dt><dd>{r.meaning}</dd>' for n, r in study.regimes.items()
    )
    return f"""<dl>{terms}
<dt>Wait</dt><dd>All the time that a pod waits, before it starts and after any eviction. A mean or
longest wait leaves out the pods that never finish. A percentile that falls on one is "never".</dd>
<dt>Worse off</dt><dd>More of a quota's pods never finish than under its fixed quota, or its p95
wait or mean delay is longer. A pod's delay is its wait, and the time that it ran in vain.</dd>
<dt>Utilisation</dt><dd>The part of the capacity that did work which was not lost, from the trace's
first submission until its last pod would end if nobody waited.</dd>
<dt>Assumptions</dt><dd>{escape(study.hardware.describe(policy.pack))} Pods start and stop with no
delay, and are charged their requests. An evicted pod comes back at once and starts over.</dd>
<dt>Settings</dt><dd>Reclaim: {policy.reclaim}. Reclaim delay:
{format_duration(policy.reclaim_delay)}. Minimum run time: {format_duration(policy.min_run_time)}.
Given for this run: {escape("; ".join(settings) or "none")}.</dd></dl>"""


def _least_capacity(study: Study) -> str:
    if study.target is None:
        return ""
    table = _table(tables.least_capacities(study))
    return f'<h2>Least capacity for a {study.target}</h2><div class="columns">{table}</div>'


def _by_quota(study: Study, title: str, regimes: Mapping[str, Mapping[str, Measures]]) -> str:
    worse = {(team.name, n) for n in study.choices for team in verdict.worse_off(study, n)}

    def group(name: str) -> Iterator[str]:
        pods = counted(len(regimes[ELASTIC][name].waits), "pod")
        marks = (f' <b class="worse">worse off: {n}</b>' for n in regimes if (name, n) in worse)
        yield (
            f'<tbody><tr><th scope="rowgroup" colspan="{len(tables.QUOTA_COLUMNS) + 1}">'
            f"<b>{escape(name)}</b> <span>{pods}</span>{''.join(marks)}</th></tr>"
        )
        yield from (_row(n, tables.quota_cells(each[name]), n) for n, each in regimes.items())
        yield "</tbody>"

    body = "".join(part for name in tables.worst_first(*regimes.values()) for part in group(name))
    head = _head(["", *tables.QUOTA_COLUMNS])
    return f'<h2>{title}</h2><table class="quotas">{head}{body}</table>' if body else ""


def _proposal(study: Study) -> str:
    if study.proposal is None:
        return ""
    found = {r: tables.proposal(study, r, *study.proposal) for r in study.trace.resources}
    sections = "".join(
        f"<section><h3>{escape(titled(resource))}</h3>{_table(table)}</section>"
        for resource, table in found.items()
        if table.rows
    )
    return f'<h2>Proposed mins and maxes</h2><div class="columns">{sections}</div>'
