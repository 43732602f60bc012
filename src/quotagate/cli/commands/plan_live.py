"""`quotagate plan --live`: what a change would do to a cluster."""

from collections.abc import Sequence

import click

from quotagate.api.objects import Json
from quotagate.api.policies.checks import OVERLAP
from quotagate.cli.inputs.access import list_whole
from quotagate.cli.inputs.files import report_applied, report_findings, sources_of
from quotagate.cli.options.cluster import Target
from quotagate.cli.render.amounts import short_amount
from quotagate.cli.render.outcome import outcome_data, render_outcome, shares_data
from quotagate.cli.render.output import print_data, warn
from quotagate.cli.render.terminal import fitted_table, heading, wrapped
from quotagate.engine.model.wording import some_of
from quotagate.settings.model import Values
from quotagate.simulation.difference import Bounds, Move, beyond, moves
from quotagate.simulation.what_if import Outcome, Playthrough
from quotagate.state.cluster import state_for
from quotagate.state.files.apply import ORDER_MATTERS, Applied
from quotagate.state.files.edits import apply_edits
from quotagate.state.files.findings import Finding
from quotagate.state.files.tree_limits import outsized
from quotagate.state.lists.listing import fill
from quotagate.status.tree import tree_of_quotas

_MOST_ROWS = 50


def plan_live(
    files: Sequence[str],
    deletions: Sequence[str],
    target: Target,
    output: str,
    settings: Values,
    date: float | None,
) -> None:
    listing, access = target.run(lambda client: list_whole(client, target, settings))
    settings, namespace = access.settings, access.namespace
    base, changed = fill(state_for(settings), listing), state_for(settings)
    edits = sources_of(files, namespace)
    report_findings(outsized(edits, base.engine.quotas))
    # The cluster as it is now is compared with the changed one at that time.
    changed.date = date
    findings = _refusals(apply_edits(changed, listing, edits, deletions, warn))
    before, tree = tree_of_quotas(base), tree_of_quotas(changed)
    baseline, outcome = (Playthrough(state).run().outcome() for state in (base, changed))
    moved, effect = list(moves(before, tree)), beyond(outcome, baseline)
    spared = sorted(each.pod.key for each in beyond(baseline, outcome).go)
    if output == "text":
        click.echo(_render_moves(moved))
        click.echo(
            render_outcome(effect) or "\nNo pod would start, wait or be evicted because of it.\n",
            nl=False,
        )
        _print_rest(baseline, spared, refused=bool(findings))
    else:
        rest = {
            "moved": [_move_data(move) for move in moved],
            "spared": spared,
            "problems": [each.data for each in findings],
        }
        print_data(shares_data(tree) | outcome_data(effect) | rest, output)
    if findings:
        raise SystemExit(1)


def _refusals(applied: Applied) -> list[Finding]:
    """What the cluster would refuse. The other findings are only warned of."""
    overlaps = [each for each in applied.policy_findings if each.problem.rule == OVERLAP]
    refusals = [*applied.refusals, *overlaps]
    report_applied(applied)
    if applied.order_matters and not refusals:
        warn(ORDER_MATTERS)
    return refusals


def _move_data(move: Move) -> Json:
    before, after = (bounds._asdict() if bounds else None for bounds in (move.before, move.after))
    return {"quota": move.quota, "resource": move.resource, "before": before, "after": after}


def _render_moves(moved: list[Move]) -> str:
    if not moved:
        return "No share would move."
    rows = [
        [move.quota, move.resource, *(_cell(move, field) for field in Bounds._fields)]
        for move in moved[:_MOST_ROWS]
    ]
    header = ["QUOTA", "RESOURCE", *map(str.upper, Bounds._fields)]
    more = [f"and {len(moved) - _MOST_ROWS} more; -o json lists all"] if moved[_MOST_ROWS:] else []
    return "\n".join([heading("Shares that would move"), fitted_table(header, rows), *more])


def _cell(move: Move, field: str) -> str:
    before, after = (getattr(each, field) if each else None for each in (move.before, move.after))
    old, new = ("none" if n is None else short_amount(move.resource, n) for n in (before, after))
    return old if before == after else f"{old} -> {new}"


def _print_rest(baseline: Outcome, spared: list[str], refused: bool) -> None:
    notes = []
    if spared:
        notes.append(f"No longer to be evicted: {some_of(spared, _MOST_ROWS)}.")
    if baseline.start or baseline.go:
        notes.append(
            f"Not listed, as they happen without the change too: {len(baseline.start)} to start, "
            f"{len(baseline.go)} to be evicted."
        )
    if refused:
        notes.append("The cluster would refuse this change, for the reasons in the warnings.")
    for note in notes:
        click.echo("\n" + wrapped(note))
